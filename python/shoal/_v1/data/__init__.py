"""Input pipelines: tf.data. The builder knows flat elements, and this layer nests them."""
