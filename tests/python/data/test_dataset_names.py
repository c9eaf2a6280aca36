"""Each name of tf.data gives the specs, the elements and the errors that TensorFlow 2.15 gives."""

import inspect

import pytest

import shoal.v1 as tf
from support.pipelines import read

SPARSE = "s = tf.SparseTensor([[0, 1], [2, 0], [2, 2]], ['a', 'b', 'c'], [3, 4])\n"
RUNS = "runs = D.range(1, 5).map(lambda n: tf.fill([n], n))\n"

PIPELINES = [
    "D.range(7, 1, -2)",
    "D.range(3, output_type=tf.float32)",
    "D.range(tf.constant(2, tf.int64), 5, name='numbers')",
    "D.from_tensors(([1, 2], {'b': 'x', 'a': Pair(1.5, [[True]])}))",
    "D.from_tensor_slices([(1, 2), (3, 4)])",
    "D.from_tensor_slices((np.arange(6.0).reshape(3, 2), ['a', 'b', 'c'], None))",
    "import collections\nD.from_tensor_slices(collections.OrderedDict(z=[1, 2], a=[3, 4]))",
    SPARSE + "D.from_tensors(s)",
    SPARSE + "D.from_tensor_slices({'s': s, 'n': [1, 2, 3]}).batch(2)",
    SPARSE + "D.from_tensor_slices(s).batch(2).unbatch().batch(3, True)",
    SPARSE + "D.from_tensor_slices(s).batch(2).batch(1).map(tf.sparse.to_dense)",
    SPARSE + "D.from_sparse_tensor_slices(s)",
    "D.from_tensors(tf.SparseTensorValue(np.int64([[1]]), np.float32([2]), np.int64([5])))",
    "D.zip({'a': D.range(3), 'b': (D.range(5, 9), D.from_tensors((1, 2)).repeat())})",
    "D.zip(D.range(3), D.range(2))",
    "D.zip(datasets=Pair(D.range(3), D.range(2))).map(lambda pair: pair.left + pair.right)",
    "D.range(2).map(lambda n: [n, [n, n + 1], {'c': [1.0, 2.0]}, 'text', None])",
    "D.range(2).map(lambda n: (n,)).map(lambda n: n + 1, 2, deterministic=True)",
    "D.range(2).map_with_legacy_function(lambda n: -n)",
    "D.range(3).map(lambda n: D.range(n)).flat_map(lambda inner: inner)",
    "outer = D.range(2)\nD.range(3).flat_map(lambda n: outer.map(lambda m: m + 10 * n))",
    "D.range(4).map(lambda n: tf.random_uniform([2], seed=5)).repeat(2)",
    "D.range(4).map(lambda n: tf.map_fn(lambda m: m * n, tf.range(n)))",
    "D.range(1, 4).map(tf.to_float).map(lambda x: tf.gradients(x * x * x, x)[0])",
    "D.range(4).map(lambda n: D.range(n).reduce(np.int64(0), lambda s, m: s + m * n))",
    "D.from_tensor_slices([1, 2]).filter(lambda n: True)",
    "D.range(9).apply(X.take_while(lambda n: n < 4)).apply(X.enumerate_dataset(5))",
    "D.range(1, 4).interleave(lambda n: D.range(n), cycle_length=2)",
    "D.range(5).apply(X.parallel_interleave(D.range, 2, 1, False, 1, 1))",
    "D.from_tensor_slices(np.int64([3, 1, 3])).apply(X.parallel_interleave(D.range, 3))",
    "D.range(3).scan([0], lambda s, n: (tf.concat([s, [1]], 0), {'seen': s, 'n': n}))",
    "D.range(3).apply(X.scan({'a': 0.5}, lambda s, n: ({'a': s['a'] * 2}, (n, s['a']))))",
    "X.Counter(3, -2, tf.int32).take(3)",
    "D.range(7).batch(tf.constant(3, tf.int64), tf.constant(True))",
    "D.range(7).batch(tf.placeholder_with_default(np.int64(3), []), True, 2)",
    "D.range(7).apply(X.map_and_batch(lambda n: (n, n * 2), 3, 2))",
    "D.range(7).apply(X.map_and_batch(tf.square, 3, drop_remainder=True, num_parallel_calls=-1))",
    "D.range(7).batch(3).apply(X.unbatch()).apply(X.prefetch_to_device('/cpu:0'))",
    RUNS + "runs.padded_batch(3)",
    RUNS + "runs.padded_batch(2, [-1], np.int64(9), True)",
    RUNS + "runs.padded_batch(2, tf.TensorShape([5]))",
    RUNS + "runs.padded_batch(2, (None,))",
    RUNS + "runs.padded_batch(2, tf.constant([6], tf.int64))",
    RUNS + "runs.map(lambda r: {'r': r, 'n': r[0]}).padded_batch(3, {'r': [None], 'n': []})",
    RUNS + "runs.map(lambda r: (r, -r)).padded_batch(3, padding_values=np.int64(7))",
    RUNS + "runs.map(lambda r: (r, tf.as_string(r))).padded_batch(3, None, (None, '-'))",
    "D.from_tensors([1, 2]).concatenate(D.from_tensors([3]))",
    "D.range(3).cache().repeat(2).prefetch(None)",
    "D.range(5).map(lambda n: 6 // (n - 2)).ignore_errors()",
    "o = tf.data.Options()\no.experimental_deterministic = True\nD.range(3).with_options(o)",
    "d = D.range(3)\nX.from_variant(X.to_variant(d), X.get_structure(d))",
    "D.from_tensors([X.cardinality(d) for d in (D.range(7).batch(2), D.range(1).repeat())])",
    "D.from_tensors(D.range(7).filter(lambda n: n > 2).cardinality())",
    SPARSE + "D.from_tensors(X.get_single_element(D.from_tensor_slices(s).batch(9)))",
    "D.from_tensors(D.range(5).reduce((0.0, 1), lambda s, n: (s[0] + 1, s[1] * 2)))",
    "D.from_generator(lambda: [(1, ['a']), (2, ['b', 'c'])], (tf.int64, tf.string), ([], [None]))",
    "D.from_generator(lambda n, s: [s] * n, tf.string, args=(2, 'x')).repeat(2)",
    "D.from_generator(lambda: [{'a': [1]}], output_signature={'a': tf.TensorSpec([1], tf.int8)})",
    "D.range(3).flat_map(lambda n: D.from_generator(range, tf.int32, [], args=[n]))",
    "D.from_generator(lambda: [[1], [1, 2], [3]], tf.int32, [1])",
    "D.from_generator(lambda: [1, 'x', 3], tf.int32)",
]


@pytest.mark.parametrize("source", PIPELINES, ids=lambda source: source.splitlines()[-1][:60])
def test_a_pipeline(stock_2_15, source):
    assert stock_2_15.check(read, source)["stream"]


def test_parallel_interleave_goes_on_with_a_block_that_an_input_left_unfinished():
    """This is stock's usual order. About one of its runs in fifty starts a new block instead."""
    sizes = tf.data.Dataset.from_tensor_slices(tf.constant([3, 1, 3], tf.int64))
    rows = sizes.apply(tf.data.experimental.parallel_interleave(tf.data.Dataset.range, 3, 2))
    batch = tf.data.make_one_shot_iterator(rows.batch(9)).get_next()
    with tf.Session() as session:
        assert session.run(batch).tolist() == [0, 1, 0, 0, 2, 1, 2]


MISTAKES = [
    "D.range()",
    "D.from_tensor_slices(1)",
    "D.from_tensor_slices(([1, 2], [3]))",
    "D.zip((D.range(1), 2))",
    "D.range(1).filter(lambda n: n)",
    "D.range(1).filter(lambda n: tf.stack([n > 0]))",
    "D.range(1).map(lambda a, b: a)",
    "D.range(1).apply(lambda d: 1)",
    "D.range(1).unbatch()",
    "D.range(1).batch(2.5)",
    "D.range(1).concatenate(D.from_tensors(1))",
    "D.from_tensors({'a': 1}).concatenate(D.from_tensors({'b': 1}))",
    "D.range(1).scan(0, lambda s, n: (n, n))",
    "D.range(1).scan(0, lambda s, n: s)",
    "D.from_tensors([1, 2]).padded_batch(2, [1])",
    "D.from_tensors([1, 2]).padded_batch(2, [2, 2])",
    "D.from_tensors([1, 2]).padded_batch(2, [2], tf.constant(1.0))",
    SPARSE + "D.from_tensors(s).padded_batch(2)",
    "D.from_generator([1], tf.int32)",
    "D.from_generator(list)",
    "D.range(3).apply(X.map_and_batch(abs, 1, 1, False, 1))",
    "D.range(3).repeat().shard(2, 2)",
    "D.list_files('/no/such/file-*')",
    "tf.data.TextLineDataset(D.range(1))",
    "iter(D.range(1))",
    "setattr(tf.data.Options(), 'speed', 1)",
    "D.range(1).make_one_shot_iterator().initializer",
    "D.from_tensors(tf.placeholder(tf.int32)).make_one_shot_iterator()",
    "v = tf.Variable(1)\nD.range(1).map(lambda n: v + 1).make_one_shot_iterator()",
    "tf.data.Iterator.from_structure(tf.int32).make_initializer(D.range(1))",
    "tf.data.Iterator.from_structure(tf.int64, [2]).make_initializer(D.range(1))",
    "tf.data.Iterator.from_structure((tf.int64, tf.int64)).make_initializer(D.range(1))",
    "with tf.Graph().as_default(): d = D.range(1)\nd.make_one_shot_iterator()",
]


@pytest.mark.parametrize("source", MISTAKES, ids=lambda source: source.splitlines()[-1][:60])
def test_a_mistake_raises_stocks_error(stock_2_15, source):
    stock_2_15.check_fails(read, source)


def test_a_function_that_must_give_a_dataset_says_so():
    with pytest.raises(TypeError, match="must return a Dataset"):
        tf.data.Dataset.range(1).flat_map(lambda n: n)


def ops_of(tf, source):
    dataset = eval(source, {"tf": tf, "D": tf.data.Dataset, "X": tf.data.experimental})
    tf.data.make_initializable_iterator(dataset).get_next()
    graph = tf.get_default_graph().as_graph_def()
    nodes = [*graph.node, *(node for each in graph.library.function for node in each.node_def)]
    return sorted({node.op for node in nodes if "Dataset" in node.op or "Iterator" in node.op})


@pytest.mark.parametrize(
    ("source", "ops"),
    [
        ("D.range(4).skip(1).take(2).repeat()", "SkipDataset TakeDataset RepeatDataset"),
        ("D.from_tensors(1).map(abs)", "TensorDataset MapDataset"),
        ("D.range(4).batch(2).cache()", "BatchDatasetV2 CacheDataset"),
        # TensorFlow's unbatch always has a map of its own.
        ("D.from_tensors([1]).map(abs).unbatch()", "UnbatchDataset"),
        ("D.range(4).padded_batch(2).shuffle(2)", "PaddedBatchDatasetV2 ShuffleDataset"),
        ("D.zip(D.range(4)).shard(2, 0).prefetch(1)", "ZipDataset ShardDataset PrefetchDataset"),
        ("D.range(4).concatenate(D.range(1))", "ConcatenateDataset IteratorV2 MakeIterator"),
        ("D.range(4).filter(lambda n: n > 0).ignore_errors()", "FilterDataset IgnoreErrorsDataset"),
        ("D.range(4).take_while(lambda n: n > 0)", "TakeWhileDataset IteratorToStringHandle"),
        ("D.range(4).scan(0, lambda s, n: (s, n))", "ScanDataset IteratorGetNext"),
        ("D.range(4).interleave(D.range, 2)", "InterleaveDataset"),
        ("D.range(4).apply(X.map_and_batch(abs, 2))", "MapAndBatchDataset"),
        ("D.range(4).apply(X.shuffle_and_repeat(2))", "ShuffleAndRepeatDataset"),
        ("tf.data.TextLineDataset('a')", "TensorSliceDataset FlatMapDataset TextLineDataset"),
        ("D.from_tensors(D.range(4).cardinality())", "DatasetCardinality"),
        ("D.from_tensors(D.range(1).get_single_element())", "DatasetToSingleElement"),
        ("D.from_tensors(D.range(1).reduce(0, lambda s, n: s))", "ReduceDataset"),
    ],
)
def test_a_graph_has_stocks_ops(stock_2_15, source, ops):
    assert set(stock_2_15.check(ops_of, source)) >= set(ops.split())


@pytest.mark.parametrize(
    ("source", "op"),
    [
        ("D.from_tensors(1).map(abs, 2)", "ParallelMapDataset"),
        ("D.range(4).interleave(D.range, 2, 1, 2)", "ParallelInterleaveDatasetV2"),
        ("tf.data.TFRecordDataset('a', None, 1, 2)", "ParallelInterleaveDataset"),
    ],
)
def test_parallel_stages_have_the_ops_that_tensorflow_1_knows_too(source, op):
    assert op in ops_of(tf, source)


def iterators(tf):
    rows = tf.data.Dataset.from_tensor_slices({"a": [[1], [2]], "b": ["x", "y"]})
    rows = rows.map(lambda row: (row, tf.SparseTensor([[0]], row["a"], [3])))
    parts = rows.output_types, rows.output_shapes
    shared = tf.data.Iterator.from_structure(*parts, output_classes=rows.output_classes)
    handle = tf.placeholder(tf.string, [])
    chosen = tf.data.Iterator.from_string_handle(handle, *parts, tf.data.get_output_classes(shared))
    start, element = shared.make_initializer(rows), chosen.get_next("next")
    maybe = tf.data.experimental.get_next_as_optional(rows.make_one_shot_iterator())
    word = tf.cond(maybe.has_value(), lambda: maybe.get_value()[0]["b"], lambda: "end")
    tf.get_default_graph().finalize()
    with tf.Session() as session:
        session.run(start)
        feed = {handle: session.run(shared.string_handle())}
        values = [session.run([element, word], feed) for _ in range(2)], session.run(word)
    return values, start.name, element[0]["b"].name, len(tf.get_collection("iterators"))


def test_iterators(stock_2_15):
    stock_2_15.check(iterators)


def parameters(tf, paths):
    import functools
    import inspect

    found = (functools.reduce(getattr, path.split("."), tf) for path in paths)
    return [list(inspect.signature(function).parameters) for function in found]


def test_parameters_have_stocks_names_and_order(stock_2_15):
    owners = {"data": tf.data, "data.experimental": tf.data.experimental}
    owners |= {"data.Dataset": tf.data.Dataset, "data.Iterator": tf.data.Iterator}
    paths = [
        f"{prefix}.{name}"
        for prefix, owner in owners.items()
        for name in dir(owner)
        if not name.startswith("_")
        and (inspect.isfunction(getattr(owner, name)) or name.endswith("Dataset"))
    ]
    paths = sorted({*paths, "py_func"} - {"data.Dataset", "data.Dataset.range"})
    assert len(paths) > 60
    both = zip(paths, parameters(tf, paths), stock_2_15.run(parameters, paths), strict=True)
    assert [path for path, ours, theirs in both if ours[: len(theirs)] != theirs] == []


def test_options_merge_along_a_pipeline():
    first, second = tf.data.Options(), tf.data.Options()
    first.experimental_deterministic = False
    first.threading.private_threadpool_size = 2
    second.experimental_threading.private_threadpool_size = 3
    second.experimental_optimization.map_vectorization.enabled = True
    merged = tf.data.Dataset.range(1).with_options(first).batch(1).with_options(second).options()
    assert merged.deterministic is False and merged.threading.private_threadpool_size == 3
    assert merged.experimental_optimization.map_vectorization.enabled
    assert first.threading.private_threadpool_size == 2


@pytest.mark.parametrize(
    "shuffle",
    [
        "D.range(30).shuffle(9, {seed}).repeat(2)",
        "D.range(30).apply(X.shuffle_and_repeat(9, 2, {seed}))",
        "tf.set_random_seed({seed})\nD.range(30).shuffle(9).repeat(2)",
        "D.range(30).shuffle(9, tf.placeholder_with_default(np.int64({seed}), [])).repeat(2)",
    ],
)
def test_a_seed_decides_a_shuffle(shuffle):
    def order(seed):
        with tf.Graph().as_default():
            return [int(n) for (n,) in read(tf, shuffle.format(seed=seed))["stream"]]

    first = order(0)
    assert sorted(first[:30]) == sorted(first[30:]) == list(range(30))
    assert order(0) == first != order(1) and first[:30] != first[30:]
