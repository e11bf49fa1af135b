"""The parts of `teach`."""
