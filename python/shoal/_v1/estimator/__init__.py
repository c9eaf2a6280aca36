"""Estimator: a model function, trained, evaluated and exported from its folder."""
