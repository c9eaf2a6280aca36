"""Graphs, tensors, types and errors: the base of the rest of the package."""
