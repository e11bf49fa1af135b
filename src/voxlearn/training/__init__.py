"""`train`: nested cross-validation of a data set, and what is reported of it."""
