"""What programs use of TensorFlow 1's tf.contrib.layers and tf.contrib.training."""
