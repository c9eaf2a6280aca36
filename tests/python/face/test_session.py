"""What Session.run takes and gives, beyond what the acceptance programs check."""

import collections
import gc
import pickle
import sys
import threading
import types
import warnings
import weakref

import ml_dtypes
import numpy as np
import pytest

import shoal.v1 as tf

LARGE = 100_000  # Elements: enough for arrays to be shared with the engine rather than copied.


@pytest.fixture
def session():
    with tf.Session() as opened:
        yield opened


def test_one_prepared_step_serves_every_structure_with_the_same_leaves(session):
    a, b = tf.constant(1), tf.constant(2)
    assert session.run([a, b]) == [1, 2]
    assert session.run((a, [b])) == (1, [2])
    assert session.run({3: a, "mixed keys": b}) == {3: 1, "mixed keys": 2}
    assert session.run([a]) == [1] and session.run(a) == 1
    grouped = session.run(collections.defaultdict(list, z=a, y=b))
    assert grouped.default_factory is list and list(grouped.items()) == [("z", 1), ("y", 2)]
    assert session.run(types.MappingProxyType({"a": a})) == {"a": 1}


def test_feeds_are_told_apart_from_fetches_and_by_their_order(session):
    a, b = tf.placeholder_with_default(1, []), tf.placeholder_with_default(2, [])
    difference = a - b
    assert session.run([difference, a], {b: 5}) == [-4, 1]
    assert session.run([difference], {a: 7, b: 5}) == [2]
    assert session.run([difference], {b: 7, a: 5}) == [-2]
    assert session.run(difference, collections.OrderedDict([(b.name, 0)])) == 1


def test_fetches_built_anew_for_every_step_are_not_all_kept(session):
    sparse = tf.SparseTensor([[0]], [1], [1])
    first = weakref.ref(sparse)
    for _ in range(1100):
        assert session.run(sparse).values == [1]
        sparse = tf.SparseTensor(sparse.indices, sparse.values, sparse.dense_shape)
    assert first() is None


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        (tf.float32, 3, np.float32(3)),
        (tf.float32, 1e60, np.float32("inf")),
        (tf.int32, 2.9, np.int32(2)),
        (tf.int32, True, np.int32(1)),
        (tf.int64, -(2**63), np.int64(-(2**63))),
        (tf.uint64, 2**64 - 1, np.uint64(2**64 - 1)),
        (tf.bool, 2, np.True_),
        (tf.bfloat16, 1.5, ml_dtypes.bfloat16(1.5)),
        (tf.bfloat16, [1, 2], np.array([1, 2], ml_dtypes.bfloat16)),
        (tf.float64, np.array([1, 2], ">f8"), np.array([1.0, 2.0])),
        (tf.int32, range(3), np.arange(3, dtype=np.int32)),
        (tf.string, np.array(["é", ""]), np.array(["é".encode(), b""], object)),
        (tf.string, [b"a\0"], np.array([b"a\0"], object)),
    ],
)
def test_a_fed_value_is_converted_as_numpy_would(session, dtype, value, expected):
    hole = tf.placeholder(dtype)
    for got in session.run([hole, tf.identity(hole)], {hole: value}):
        assert type(got) is type(expected) and got.dtype == expected.dtype
        assert got.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("dtype", "value", "error"),
    [
        (tf.int32, 2**31, TypeError),
        (tf.uint8, -1, TypeError),
        (tf.float32, None, TypeError),
        (tf.float32, "text", ValueError),
        (tf.float32, [[1], [2, 3]], ValueError),
        (tf.string, [1], TypeError),
        (tf.resource, 0, TypeError),
    ],
)
def test_a_bad_feed_is_refused_by_name(session, dtype, value, error):
    hole = tf.placeholder(dtype, name="hole")
    with pytest.raises(error, match="hole"):
        session.run(tf.identity(hole), {hole: value})


def test_bad_fetches_and_keys_are_refused(session):
    a, b = tf.placeholder(tf.int32, name="a"), tf.placeholder(tf.int32)
    endless = []
    endless.append(endless)
    for error, fetch, feeds in [
        (TypeError, np.ones(2), None),
        (TypeError, [a, 3], None),
        (RecursionError, endless, None),
        (TypeError, a, {"absent:0": 1}),
        (TypeError, a, {a.op: 1}),
        (ValueError, a, {a: 1, "a:0": 2}),
        (ValueError, a, {(a, b): [1]}),
    ]:
        with pytest.raises(error):
            session.run(fetch, feeds)
    assert session.run(a, {a: 4}) == 4


def test_a_constant_that_the_graph_was_built_on_cannot_be_fed(session):
    size = tf.constant(3)
    assert tf.get_static_value(size) == 3
    with pytest.raises(ValueError, match="may not be fed"):
        session.run(size, {size: 4})


def test_an_unaligned_array_is_fed_correctly(session):
    values = np.zeros(4 * LARGE + 1, np.uint8)[1:].view(np.float32)
    values[:] = np.arange(LARGE)
    hole = tf.placeholder(tf.float32)
    np.testing.assert_array_equal(session.run(hole + 1, {hole: values}), np.arange(LARGE) + 1)


@pytest.mark.parametrize("size", [3, LARGE])
def test_a_fetched_array_is_the_callers_own(session, size):
    hole = tf.placeholder(tf.float32)
    variable, fixed = tf.Variable(tf.ones([size])), tf.constant(np.ones(size, np.float32))
    doubled = variable * 2
    session.run(variable.initializer)
    fed = np.ones(size, np.float32)
    fetches = [hole, tf.identity(hole), variable, fixed, doubled, tf.identity(doubled)]
    for _ in range(2):
        results = session.run(fetches, {hole: fed})
        for result, expected in zip(results, [1, 1, 1, 1, 2, 2], strict=True):
            assert (result == expected).all()
            result[:] = -1
    assert (fed == 1).all()


def test_a_fed_array_is_let_go_after_the_step_even_if_it_fails(session):
    hole = tf.placeholder(tf.float32)
    fed = np.ones(LARGE, np.float32)
    before = sys.getrefcount(fed)
    session.run(tf.reduce_sum(hole), {hole: fed})
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run(tf.reshape(hole, [7]), {hole: fed})
    assert sys.getrefcount(fed) == before


def test_a_queue_keeps_what_was_fed_and_not_the_array(session):
    hole, queue = tf.placeholder(tf.float32), tf.FIFOQueue(1, tf.float32)
    fed = np.ones(LARGE, np.float32)
    session.run(queue.enqueue(hole), {hole: fed})
    fed[:] = 2
    assert (session.run(queue.dequeue()) == 1).all()


def test_a_blocked_step_lets_other_threads_run(session):
    queue = tf.FIFOQueue(1, tf.int32, [])
    take, put, taken = queue.dequeue(), queue.enqueue(7), []
    thread = threading.Thread(target=lambda: taken.append(session.run(take)))
    thread.start()
    thread.join(0.05)
    session.run(put)
    thread.join()
    assert taken == [7]


def test_threads_build_one_graph_under_their_own_scopes():
    graph, made = tf.Graph(), {}

    def build(index):
        with graph.as_default(), tf.variable_scope(f"t{index}"), tf.device(f"/task:{index}"):
            made[index] = [tf.get_variable(f"v{i}", []) for i in range(50)]

    threads = [threading.Thread(target=build, args=(index,)) for index in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for index in range(4):
        expected = [(f"t{index}/v{i}:0", f"/task:{index}") for i in range(50)]
        assert [(v.name, v.device) for v in made[index]] == expected


def test_a_graph_is_freed_with_its_last_reference():
    with tf.Graph().as_default() as graph, tf.device(lambda op: ""):
        variable = tf.get_variable("v", [2])
        with tf.Session() as session:
            session.run(variable.initializer)
    alive = weakref.ref(graph)
    del graph, variable, session
    gc.collect()
    assert alive() is None


def test_an_error_in_a_device_function_reaches_the_caller():
    with pytest.raises(ZeroDivisionError), tf.device(lambda op: 1 / 0):
        tf.Variable(1.0)
    assert tf.no_op().device == "" and tf.get_default_graph().get_name_scope() == ""


def test_an_op_error_survives_pickling_and_odd_bytes(session):
    check = tf.Assert(tf.placeholder_with_default(False, []), [b"\xff"])
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        session.run(check)
    assert caught.value.op is check
    copy = pickle.loads(pickle.dumps(caught.value))
    assert type(copy) is type(caught.value)
    assert (copy.message, copy.node_def.name) == (caught.value.message, check.name)


def test_an_interactive_session_is_the_default_until_it_is_closed():
    first, second = tf.InteractiveSession(), tf.InteractiveSession()
    assert tf.constant(3).eval() == 3 and tf.get_default_session() is second
    first.close()
    assert tf.get_default_session() is second
    second.close()
    assert tf.get_default_session() is None


def test_a_callable_ends_with_its_session(session):
    call = session.make_callable(tf.constant(1))
    assert call() == 1
    with pytest.raises(TypeError):
        call(1)
    session.close()
    with pytest.raises(RuntimeError, match="closed"):
        call()


def test_a_stage_of_a_partial_run_keeps_its_feed(session):
    a, b = tf.placeholder(tf.float32), tf.placeholder(tf.float32)
    first, total = tf.size(a), a + b
    handle = session.partial_run_setup([first, total], [a, b])
    fed = np.ones(LARGE, np.float32)
    assert session.partial_run(handle, first, {a: fed}) == LARGE
    fed[:] = 5
    assert (session.partial_run(handle, total, {b: 1}) == 2).all()


def test_options_that_change_nothing_pass_quietly():
    config = tf.ConfigProto(device_count={"GPU": 0}, allow_soft_placement=True)
    config.gpu_options.per_process_gpu_memory_fraction = 0.5
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with warnings.catch_warnings(action="error"):
        tf.Session(config=config).close()


@pytest.mark.parametrize(
    ("settings", "path"),
    [
        ({"intra_op_parallelism_threads": 1}, "intra_op_parallelism_threads"),
        ({"graph_options": {"build_cost_model": 1}}, "graph_options.build_cost_model"),
        ({"graph_options": {"rewrite_options": {"debug_stripper": "ON"}}}, "debug_stripper"),
    ],
)
def test_an_ignored_option_is_warned_about_at_the_callers_line(settings, path):
    with pytest.warns(UserWarning, match=path) as caught:
        tf.Session(config=tf.ConfigProto(**settings)).close()
    assert caught[0].filename == __file__


def test_a_config_that_cannot_be_honoured_is_refused():
    cluster = tf.train.ClusterSpec({"ps": ["localhost:1"]}).as_cluster_def()
    with pytest.raises(tf.errors.UnimplementedError, match="cluster_def"):
        tf.train.Server.create_local_server(tf.ConfigProto(cluster_def=cluster))
    for options in (
        {"enable_bfloat16_sendrecv": True},
        {"rewrite_options": {"auto_parallel": {"enable": True}}},
    ):
        with pytest.raises(tf.errors.UnimplementedError, match="auto_parallel"):
            tf.Session(config=tf.ConfigProto(graph_options=options))
    with pytest.raises(TypeError, match="ConfigProto"):
        tf.Session(config={"allow_soft_placement": True})
