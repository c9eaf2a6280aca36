"""What programs import from TensorFlow's own insides, and has no public name."""
