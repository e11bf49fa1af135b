"""Fitting, applying and scoring predictors."""
