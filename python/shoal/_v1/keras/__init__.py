"""Keras's layers, as building blocks of a graph. tf.layers and the RNN cells build on them."""
