"""Branches, loops, TensorArrays and gradients. The builder makes their nodes."""
