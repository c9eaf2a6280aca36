import logging

import pytest

import shoal.v1 as tf


@pytest.fixture
def training_log():
    """The records that tf.logging gets, at INFO and above."""
    records = []
    handler = logging.Handler()
    handler.emit = records.append
    logger, level = tf.get_logger(), tf.logging.get_verbosity()
    logger.addHandler(handler)
    tf.logging.set_verbosity(logging.INFO)
    yield records
    tf.logging.set_verbosity(level)
    logger.removeHandler(handler)
