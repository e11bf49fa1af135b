"""From a user's table to samples: the target, the features, the patients, and the checks against leaks."""
