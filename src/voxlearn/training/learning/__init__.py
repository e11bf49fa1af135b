"""Learning from arrays: all that is fitted inside one training fold.

`search` follows a `recipe`. It tunes the `learners` by `fitting` them to inner `splits`, and returns an
ensemble. `preparation`, `predictors` and `ensemble` are the fitted model, and import no scikit-learn.
"""
