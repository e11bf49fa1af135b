"""The tissue model: partial-volume classes, a bias field and a Markov random field. See `tissue_scan.py`."""
