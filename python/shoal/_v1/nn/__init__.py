"""The parts of neural networks: tf.nn, tf.losses, tf.metrics and tf.layers."""
