import pytest

import shoal.v1 as tf


@pytest.fixture
def shoal():
    """Calls function(tf, *args) in a graph of its own, as `stock.run` does on TensorFlow."""

    def run(function, *args):
        with tf.Graph().as_default():
            return function(tf, *args)

    return run


@pytest.fixture(params=["shoal_to_stock", "stock_to_shoal"])
def engines(request, shoal, stock):
    """The engine that writes, and the one that reads."""
    return (shoal, stock.run) if request.param == "shoal_to_stock" else (stock.run, shoal)
