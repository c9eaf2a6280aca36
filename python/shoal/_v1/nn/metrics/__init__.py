"""Metrics that add up over batches, in local variables.

Each returns its value so far, and a tensor that takes in one batch and gives the value after it.
Most are float32. The variables are float64, as a float32 count stops growing at 2^24.
"""
