"""shoal.remote under the names of TensorFlow's XRT and XLA client."""
