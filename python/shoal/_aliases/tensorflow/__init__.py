"""Stands in for TensorFlow under `shoal run`, which puts the folder above on PYTHONPATH."""

from shoal import _alias_paths

_alias_paths.install()
