"""Stands in for TensorFlow's Estimator package under `shoal run`. Its paths are `tensorflow`'s."""

import importlib

estimator = importlib.import_module("tensorflow").estimator
