"""The dataset ops that only TensorFlow's own graphs hold."""

import pytest

import shoal.v1 as tf

X = tf.data.experimental
VARIANT = tf.as_dtype("variant")


def layout(dtype, shape):
    return {"output_types": [dtype], "output_shapes": [shape]}


def first(variant, dtype, shape):
    iterator = tf.raw_ops.IteratorV2(shared_name="", container="", **layout(dtype, shape))
    with tf.control_dependencies([tf.raw_ops.MakeIterator(dataset=variant, iterator=iterator)]):
        return tf.raw_ops.IteratorGetNextSync(iterator=iterator, **layout(dtype, shape))[0]


def numbers():
    return X.to_variant(tf.data.Dataset.range(3, 8))


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        ("FinalizeDataset", {}),
        ("MaxIntraOpParallelismDataset", {"max_intra_op_parallelism": 1}),
        ("ModelDataset", {}),
        ("OptimizeDataset", {"optimizations": ["noop_elimination"]}),
        ("OptionsDataset", {"serialized_options": ""}),
        ("PrivateThreadPoolDataset", {"num_threads": 1}),
        ("RewriteDataset", {"rewrite_name": "noop_elimination"}),
    ],
)
def test_a_hint_changes_no_element(op, arguments):
    hinted = getattr(tf.raw_ops, op)(input_dataset=numbers(), **arguments, **layout(tf.int64, []))
    batches = tf.raw_ops.BatchDataset(
        input_dataset=hinted, batch_size=9, **layout(tf.int64, [None])
    )
    with tf.Session() as session:
        assert session.run(first(batches, tf.int64, [None])).tolist() == [3, 4, 5, 6, 7]


def test_a_window_is_a_dataset_of_strided_elements():
    windows = tf.raw_ops.WindowDataset(
        input_dataset=numbers(),
        size=2,
        shift=1,
        stride=3,
        drop_remainder=False,
        **layout(VARIANT, []),
    )
    window = X.from_variant(first(windows, VARIANT, []), tf.TensorSpec([], tf.int64))
    with tf.Session() as session:
        assert session.run(X.get_single_element(window.batch(9))).tolist() == [3, 6]


@pytest.mark.parametrize("op", ["ParseExampleDataset", "ParseExampleDatasetV2"])
def test_batches_of_examples_are_parsed(op):
    example = tf.train.Example()
    example.features.feature["n"].int64_list.value.append(7)
    parsed = getattr(tf.raw_ops, op)(
        input_dataset=X.to_variant(
            tf.data.Dataset.from_tensors([example.SerializeToString(), b""])
        ),
        num_parallel_calls=1,
        dense_defaults=[tf.constant(-1, tf.int64)],
        sparse_keys=[],
        dense_keys=["n"],
        sparse_types=[],
        dense_shapes=[[]],
        **layout(tf.int64, [None]),
    )
    with tf.Session() as session:
        assert session.run(first(parsed, tf.int64, [None])).tolist() == [7, -1]
