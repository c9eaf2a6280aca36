"""Random pipelines give TensorFlow's elements, errors and shapes, in its order.

`--draws` and `--draw-seed` ask for more of them, or for others.
"""

import pytest

import shoal.v1 as tf
from support.oracle import assert_same
from support.pipelines import RandomPipeline, read


@pytest.fixture
def sources(request):
    """sources(group, n) gives n pipelines for each draw."""
    draws, seed = map(request.config.getoption, ("draws", "draw_seed"))
    return lambda group, n: [RandomPipeline(f"{seed} {group} {i}").source for i in range(draws * n)]


@pytest.mark.parametrize("group", range(4))
def test_a_random_pipeline_gives_what_stock_gives(stock_2_15, sources, group):
    for source in sources(group, 4):
        print(source, end="\n\n")
        stock_2_15.check(read, source)


def test_a_shoal_server_runs_stocks_graph_of_one(stock_2_15, sources):
    server = tf.train.Server.create_local_server()
    try:
        for source in sources("served", 4):
            print(source, end="\n\n")
            served = stock_2_15.run(read, source, server.target)
            assert_same(served, stock_2_15.run(read, source))
    finally:
        server.stop()
