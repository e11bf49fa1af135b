"""The parts of `teach`, and of applying the model that it makes."""
