"""Optimizers, and the sessions, hooks and threads that keep a training job going."""
