"""Flags, logging and test classes."""
