"""What the columns' graphs are like, and where they do better than TensorFlow's."""

import collections
import copy
import pickle

import numpy as np
import pytest

import shoal.v1 as tf

fc = tf.feature_column
WORD = fc.categorical_column_with_vocabulary_list("word", ["a", "b"], num_oov_buckets=1)
ITEM = fc.categorical_column_with_identity("item", 3)


def run(fetches, feeds=None):
    with tf.Session() as session:
        session.run([tf.global_variables_initializer(), tf.tables_initializer()])
        return session.run(fetches, feeds)


def op_counts():
    return collections.Counter(op.type for op in tf.get_default_graph().get_operations())


def numbered(column, dimension=1, **options):
    """An embedding in which id i has the value i + 1."""
    table = np.arange(1, column.num_buckets + 1).repeat(dimension)
    return fc.embedding_column(
        column, dimension, initializer=tf.constant_initializer(table), **options
    )


def test_the_wide_and_the_deep_part_share_their_transformations():
    features = {key: tf.placeholder(tf.string, [None]) for key in ("word", "tag")}
    tag = fc.categorical_column_with_hash_bucket("tag", 5)
    columns = [WORD, tag, fc.crossed_column([WORD, "tag"], 7)]
    fc.linear_model(features, columns)
    before = op_counts()
    fc.input_layer(features, [fc.embedding_column(column, 2) for column in columns])
    repeated = [
        "Where",
        "HashTableV2",
        "LookupTableFindV2",
        "StringToHashBucketFast",
        "SparseCross",
    ]
    assert all(before[op] == op_counts()[op] > 0 for op in repeated)


def test_nothing_is_shared_out_of_a_branch_a_function_or_a_dependency():
    features, column = {"word": tf.constant(["b", "a"])}, fc.indicator_column(WORD)
    count = tf.Variable(0)
    with tf.control_dependencies([count.assign_add(1)]):
        counted = fc.input_layer(features, column)
    never = tf.cond(count < 0, lambda: fc.input_layer(features, column), lambda: tf.zeros([2, 3]))
    rows = tf.data.Dataset.from_tensors(features).map(lambda x: fc.input_layer(x, column))
    iterator = tf.data.make_initializable_iterator(rows)
    plain = fc.input_layer(features, column)
    with tf.Session() as session:
        session.run([count.initializer, tf.tables_initializer()])
        session.run(iterator.initializer)
        wanted = [[0, 1, 0], [1, 0, 0]]
        assert [x.tolist() for x in session.run([plain, iterator.get_next()])] == [wanted] * 2
        assert session.run(count) == 0 and not session.run(never).any()
        assert session.run(counted).tolist() == wanted and session.run(count) == 1
    assert op_counts()["HashTableV2"] == 1


def test_a_hashed_embedding_takes_few_nodes():
    feature = tf.placeholder(tf.string, [None])
    column = fc.embedding_column(fc.categorical_column_with_hash_bucket("tag", 5), 2)
    output = fc.input_layer({"tag": feature}, column)
    needed, stack = set(), [output.op]
    while stack:
        needed.add(op := stack.pop())
        stack += [x.op for x in op.inputs if x.op not in needed]
    assert len([op for op in needed if op.type not in ("Const", "Identity")]) <= 14


def test_training_needs_no_op_that_tensorflow_1_15_lacks():
    """It refuses a whole graph for one such node."""
    tf.train.FtrlOptimizer(0.1).minimize(fc.linear_model({"item": [1]}, ITEM))
    assert "SparseSegmentSumGrad" not in op_counts()


def test_columns_can_be_copied_and_pickled():
    """An Estimator copies the `params` that hold them."""
    weighted = fc.weighted_categorical_column(WORD, "weight")
    columns = [fc.numeric_column("weight"), fc.indicator_column(weighted)]
    for copies in (copy.deepcopy(columns), pickle.loads(pickle.dumps(columns))):
        assert copies == columns and set(copies) == set(columns)
        output = fc.input_layer({"word": ["b"], "weight": [2.0]}, copies)
        assert run(output).tolist() == [[2, 0, 2, 0]]
    assert fc.indicator_column(ITEM) != fc.sequence_categorical_column_with_identity("item", 3)


def test_an_empty_batch_and_rows_without_ids():
    feature = tf.placeholder(tf.int64, [None])
    outputs = [
        fc.input_layer({"item": feature}, [numbered(ITEM), fc.indicator_column(ITEM)]),
        fc.input_layer({"item": feature}, numbered(ITEM, use_safe_embedding_lookup=False)),
        fc.linear_model({"item": feature}, ITEM, 2),
    ]
    assert [y.shape for y in run(outputs, {feature: []})] == [(0, 4), (0, 1), (0, 2)]
    assert run(outputs[1], {feature: [2, -1]}).tolist() == [[3], [0]]


def test_a_dense_weight_of_zero_stays_with_its_id():
    """TensorFlow drops it, and then gives the next id's weight to this one, or fails."""
    features = {"item": [[0, 1], [2, -1]], "weight": [[0.0, 2.0], [3.0, 7.0]]}
    weighted = fc.weighted_categorical_column(ITEM, "weight")
    output = fc.input_layer(
        features, [numbered(weighted, combiner="sum"), fc.indicator_column(weighted)]
    )
    assert run(output).tolist() == [[4, 0, 2, 0], [9, 0, 0, 3]]


def test_keys_that_end_alike_each_have_their_weights():
    """TensorFlow names the weights after what follows the last slash, and so loses a column."""
    columns = [fc.numeric_column(key) for key in ("p/x", "q/x")]
    fc.linear_model({"p/x": [1.0], "q/x": [2.0]}, columns)
    names = [variable.op.name for variable in tf.trainable_variables()]
    assert names == [f"linear_model/{n}" for n in ("x/weights", "x_1/weights", "bias_weights")]


@pytest.mark.parametrize("default", [None, 0])
def test_sparse_features_may_have_any_order(default):
    places = [[2, 0], [0, 1], [0, 0]]
    features = {
        "item": tf.SparseTensor(places, [0, 1, 2], [3, 2]),
        "weight": tf.SparseTensor(places, [1.0, 10.0, 100.0], [3, 2]),
    }
    item = fc.categorical_column_with_identity("item", 3, default)
    columns = [
        numbered(item),
        numbered(fc.weighted_categorical_column(item, "weight"), combiner="sum"),
    ]
    assert run(fc.input_layer(features, columns)).tolist() == [[2.5, 320], [0, 0], [1, 1]]


@pytest.mark.parametrize("text", ["a\nb\n", "a\nb", "\ufeffa\r\nb\r\n"])
def test_a_vocabulary_file_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "words").write_bytes(text.encode())
    column = fc.categorical_column_with_vocabulary_file("word", str(tmp_path / "words"))
    output = fc.input_layer({"word": ["b", "a", "c"]}, fc.indicator_column(column))
    assert run(output).tolist() == [[0, 1], [1, 0], [0, 0]]


@pytest.mark.parametrize("parts", [None, 2])
@pytest.mark.parametrize("is_shared", [False, True])
def test_a_table_starts_from_a_checkpoint_and_is_exported(tmp_path, parts, is_shared):
    with tf.Graph().as_default(), tf.Session() as session:
        session.run(tf.Variable([[5.0], [6.0], [7.0]], name="old").initializer)
        path = tf.train.Saver().save(session, str(tmp_path / "model"))
    source = {"ckpt_to_load_from": path, "tensor_name_in_ckpt": "old"}
    make = fc.shared_embedding_columns if is_shared else fc.embedding_column
    with tf.variable_scope("new", partitioner=parts and tf.fixed_size_partitioner(parts)):
        output = fc.input_layer({"item": [2, 0]}, make([ITEM] if is_shared else ITEM, 1, **source))
    exported = tf.train.export_meta_graph()
    with tf.Graph().as_default():
        tf.train.import_meta_graph(exported)
        assert run(output.name).tolist() == [[7], [5]]


def test_sequence_input_layer():
    """The names and the order are those of TensorFlow 1.15."""
    columns = tf.contrib.feature_column
    steps = [columns.sequence_categorical_column_with_identity(key, 3) for key in "ab"]
    ids = tf.SparseTensor([[0, 0], [0, 1], [2, 0]], [1, 2, 0], [3, 2])
    features = {"a": ids, "b": ids, "x": tf.cast(ids, tf.float32)}
    shared = fc.shared_embedding_columns(steps, 1, initializer=tf.constant_initializer([7, 8, 9]))
    dense = [columns.sequence_numeric_column("x", default_value=-1), numbered(steps[0]), *shared]
    values, lengths = run(columns.sequence_input_layer(features, dense))
    padding = [0, 0, 0, -1]
    assert values.tolist() == [[[2, 8, 8, 1], [3, 9, 9, 2]], [padding] * 2, [[1, 7, 7, 0], padding]]
    assert lengths.tolist() == [2, 0, 1]
    assert [variable.op.name for variable in tf.trainable_variables()] == [
        "sequence_input_layer/a_embedding/embedding_weights",
        "sequence_input_layer/a_b_shared_embedding/embedding_weights",
    ]
    assert tf.model_variables() == []
    with pytest.raises(ValueError, match="price"):
        columns.sequence_input_layer({"price": [1.0]}, [fc.numeric_column("price")])
