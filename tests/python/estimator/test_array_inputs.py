"""numpy_input_fn and pandas_input_fn."""

import numpy as np
import pandas as pd
import pytest

import shoal.v1 as tf

inputs = tf.estimator.inputs


def read(input_fn, most=100):
    tensors, batches = input_fn(), []
    with tf.train.MonitoredSession() as session:
        while len(batches) < most:
            batches.append(session.run(tensors))
    return batches


def test_batches_are_stock_s(stock_2_15):
    def run(tf):
        rows, found = np.arange(5), []
        cases = [
            (rows, None, 2, 2),
            (rows.astype(np.uint8), rows > 2, 8, 2),
            ({"a": np.eye(5, dtype=np.float32), "b": rows}, {"c": rows / 2}, 4, 1),
            (
                {"word": np.array(["é", "bc"]), "raw": np.array([b"\xff", b""], object)},
                None,
                3,
                None,
            ),
        ]
        for case in cases:
            with tf.Graph().as_default():
                tensors = tf.estimator.inputs.numpy_input_fn(*case, shuffle=False)()
                found.append([tensor.shape.as_list()[1:] for tensor in tf.nest.flatten(tensors)])
                with tf.train.MonitoredSession() as session:
                    for _ in range(6):
                        found.append(session.run(tensors))
        return found

    stock_2_15.check(run)


def test_each_epoch_is_shuffled_whole_and_a_seed_repeats_it():
    def epochs(seed):
        with tf.Graph().as_default():
            tf.set_random_seed(seed)
            rows = np.arange(50)
            batches = read(inputs.numpy_input_fn(rows, -rows, 7, 2, True, num_threads=3))
        assert all((x == -y).all() for x, y in batches)
        return np.concatenate([x for x, _ in batches]).reshape(2, 50).tolist()

    first, second = epochs(1)
    assert sorted(first) == sorted(second) == list(range(50)) != first != second
    assert epochs(1) == [first, second] != epochs(2)


def test_the_data_stays_out_of_the_graph():
    inputs.numpy_input_fn(np.random.rand(100_000), shuffle=True)()
    assert tf.get_default_graph().as_graph_def().ByteSize() < 20_000


def test_no_rows_end_the_input_even_without_a_limit():
    assert read(inputs.numpy_input_fn(np.zeros([0, 2]), num_epochs=None, shuffle=True)) == []


@pytest.mark.parametrize(
    ("x", "y", "options", "error", "message"),
    [
        (np.ones(2), None, {}, ValueError, "shuffle must be given"),
        ({"a": np.ones(2)}, np.ones(3), {"shuffle": True}, ValueError, r"'a': '\(2,\)'.*\(3,\)"),
        ({}, None, {"shuffle": True}, ValueError, "x cannot be an empty dict"),
        ([1, 2], None, {"shuffle": True}, TypeError, "x must be an array"),
        (np.ones(2), None, {"shuffle": True, "batch_size": 0}, ValueError, "batches of 0"),
    ],
)
def test_bad_arrays_are_refused(x, y, options, error, message):
    with pytest.raises(error, match=message):
        inputs.numpy_input_fn(x, y, **options)()


def test_frames_give_their_columns():
    frame = pd.DataFrame({"age": [30, 40, 50], "job": ["a", "b", "c"]}, index=[7, 5, 6])
    first, last = read(inputs.pandas_input_fn(frame, frame["age"] > 35, 2, shuffle=False))
    assert {key: list(x) for key, x in first[0].items()} == {"age": [30, 40], "job": [b"a", b"b"]}
    assert (list(first[1]), list(last[1])) == ([False, True], [True])
    ((_, labels),) = read(inputs.pandas_input_fn(frame[["job"]], frame[["age"]], shuffle=False))
    assert list(labels["age"]) == [30, 40, 50]
    with pytest.raises(ValueError, match="same index"):
        inputs.pandas_input_fn(frame, frame["age"].sort_index(), shuffle=False)
