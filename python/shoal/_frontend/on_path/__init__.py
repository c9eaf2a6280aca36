"""The folder that goes on PYTHONPATH."""
