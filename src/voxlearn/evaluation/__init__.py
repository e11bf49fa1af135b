"""`evaluate`: the figures of any model's predictions, and the checks for pitfalls."""
