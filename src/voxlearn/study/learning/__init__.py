"""Learning from arrays: all that is fitted inside a training fold, and the cross-validation around it.

`preparation`, `predictors` and `ensemble` are the fitted model, and import no scikit-learn.
"""
