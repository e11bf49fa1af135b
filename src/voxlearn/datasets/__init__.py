"""From a user's table to rows to learn from: the outcome, the features, the patients and the leak checks."""
