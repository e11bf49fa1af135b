"""The tissue model: partial-volume classes, a bias field and a Markov random field. See `fit.py`."""
