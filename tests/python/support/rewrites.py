"""What the tests of the planner's rewrites share."""

import collections
import re

import numpy as np
import pytest

import shoal.v1 as tf


def assert_alike(plain, rewritten):
    for expected, found in zip(plain, rewritten, strict=True):
        scale = np.abs(expected).max(initial=0)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * scale + 1e-7)


def assert_fail_alike(both_ways, fetches, bad_feeds, good_feeds=None):
    """Each of the bad feeds gives the same message with the rewrites as without them."""

    def messages(session):
        if good_feeds:
            session.run(fetches, good_feeds)
        found = []
        for feeds in bad_feeds:
            with pytest.raises(tf.errors.InvalidArgumentError) as error:
                session.run(fetches, {**(good_feeds or {}), **feeds})
            found.append(re.sub(r" \(?on /job:localhost/task:0\)?", "", error.value.message))
        return found

    plain, rewritten = both_ways(messages)
    assert rewritten == plain


def planned_nodes(fetches, feeds):
    metadata = tf.RunMetadata()
    options = tf.RunOptions(trace_level=tf.RunOptions.HARDWARE_TRACE, output_partition_graphs=True)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(fetches, feeds, options, metadata)
    return [node for graph in metadata.partition_graphs for node in graph.node]


def planned_ops(fetches, feeds):
    return collections.Counter(node.op for node in planned_nodes(fetches, feeds))
