"""Each of Shoal and stock TensorFlow restores what the other saved."""

import pathlib

import numpy as np
import pytest

import shoal.v1 as tf

DTYPES = [
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "float32",
    "float64",
    "complex64",
]
TABLE = np.random.default_rng(0).normal(size=(150, 7)).astype(np.float32)
WORDS = np.array([[b"", b"a\0b"], [b"\xff" * 300, b"word"], [b"x", b"yz"]], object)


def values_of_every_kind():
    numbers = np.random.default_rng(1).integers(0, 100, (3, 4))
    values = {name: (numbers % 2 if name == "bool" else numbers).astype(name) for name in DTYPES}
    return values | {
        "string": WORDS,
        "scalar": np.array(2.5),
        "empty": np.zeros((0, 3), np.float32),
        "no_strings": np.zeros((0,), object),
        "naïve/名前": np.arange(3),
    }


def save_tensors(tf, prefix, values):
    tensors = [tf.constant(v, tf.string if v.dtype == object else None) for v in values.values()]
    tensors.append(tf.cast([1.5, -2.0], tf.bfloat16))
    names = [*values, "bfloat16"]
    with tf.Session() as sess:
        sess.run(
            tf.raw_ops.SaveV2(
                prefix=prefix,
                tensor_names=names,
                shape_and_slices=[""] * len(names),
                tensors=tensors,
            )
        )


def restore_tensors(tf, prefix, values):
    dtypes = [tf.string if v.dtype == object else tf.as_dtype(v.dtype) for v in values.values()]
    names = [*values, "bfloat16"]
    *tensors, brain = tf.raw_ops.RestoreV2(
        prefix=prefix,
        tensor_names=names,
        shape_and_slices=[""] * len(names),
        dtypes=[*dtypes, tf.bfloat16],
    )
    with tf.Session() as sess:
        return sess.run([*tensors, tf.cast(brain, tf.float32)])


def use_model(tf, action, prefix, table, words, parts, axis, resource):
    """Saves, or restores and returns the values."""
    saving = action == "save"
    variables = [
        tf.get_variable(
            name,
            initializer=tf.constant(value),
            partitioner=tf.fixed_size_partitioner(*cut) if cut[0] else None,
            use_resource=resource,
        )
        # Stock restores strings only into the slices that they were saved in.
        for name, value, cut in (("table", table, (parts, axis)), ("words", words, (2, 0)))
    ]
    saver = tf.train.Saver(sharded=True)
    with tf.Session() as sess:
        if saving:
            sess.run(tf.global_variables_initializer())
            return saver.save(sess, prefix, write_meta_graph=False)
        saver.restore(sess, tf.train.latest_checkpoint(prefix.rpartition("/")[0]))
        return sess.run([tf.convert_to_tensor(variable) for variable in variables])


def save_shards(tf, prefix, table):
    """Three shards: two with rows of the table, and one with a whole tensor."""
    contents = [
        ("table", "150 7 70,80:-", table[70:]),
        ("step", "", np.int64(9)),
        ("table", "150 7 0,70:0,7", table[:70]),
    ]
    parts = [f"{prefix}_temp/part-{i}" for i in range(3)]
    with tf.Session() as sess:
        for part, (name, spec, value) in zip(parts, contents, strict=True):
            sess.run(
                tf.raw_ops.SaveV2(
                    prefix=part, tensor_names=[name], shape_and_slices=[spec], tensors=[value]
                )
            )
        sess.run(
            tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=parts, destination_prefix=prefix)
        )


def read_back(tf, prefix):
    reader = tf.train.NewCheckpointReader(prefix)
    shapes = reader.get_variable_to_shape_map()
    dtypes = reader.get_variable_to_dtype_map()
    return {name: (shapes[name], dtypes[name].name, reader.get_tensor(name)) for name in shapes}


def files(directory):
    return {path.name: path.read_bytes() for path in pathlib.Path(directory).iterdir()}


def test_every_type_goes_both_ways(engines, tmp_path):
    writer, reader = engines
    values = values_of_every_kind()
    writer(save_tensors, f"{tmp_path}/m", values)
    *restored, brain = reader(restore_tensors, f"{tmp_path}/m", values)
    for got, want in zip(restored, values.values(), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
    assert brain.tolist() == [1.5, -2]


def test_data_files_equal_stocks_byte_for_byte(stock, shoal, tmp_path):
    for name, engine in (("ours", shoal), ("theirs", stock.run)):
        (tmp_path / name).mkdir()
        engine(save_tensors, f"{tmp_path}/{name}/whole", values_of_every_kind())
        engine(save_shards, f"{tmp_path}/{name}/merged", TABLE)
    ours, theirs = files(tmp_path / "ours"), files(tmp_path / "theirs")
    assert ours.keys() == theirs.keys()
    assert [name for name in ours if ".data" in name and ours[name] != theirs[name]] == []


@pytest.mark.parametrize("rewritten", [False, True])
def test_merged_shards_go_both_ways(engines, tmp_path, rewritten):
    writer, reader = engines
    if rewritten:
        reader(save_shards, f"{tmp_path}/m", -TABLE)
    writer(save_shards, f"{tmp_path}/m", TABLE)
    got = reader(read_back, f"{tmp_path}/m")
    np.testing.assert_equal(got, {"step": ([], "int64", 9), "table": ([150, 7], "float32", TABLE)})


def test_stock_reads_a_checkpoint_with_an_unused_shard(stock, shoal, tmp_path):
    """What a kill leaves if it comes while a prefix is written again."""
    shoal(save_shards, f"{tmp_path}/m", -TABLE)
    obstacle = tmp_path / "m.data-00001-of-00003"
    obstacle.unlink()
    obstacle.mkdir()
    with pytest.raises(tf.errors.FailedPreconditionError, match=obstacle.name):
        shoal(save_shards, f"{tmp_path}/m", TABLE)
    assert (tmp_path / "m.data-00002-of-00004").exists()
    np.testing.assert_array_equal(stock.run(read_back, f"{tmp_path}/m")["table"][2], TABLE)


@pytest.mark.parametrize(
    ("saved", "restored"),
    [
        ((3, 0, False), (3, 0, False)),
        ((3, 0, True), (2, 0, False)),
        ((2, 0, False), (2, 1, True)),
        ((0, 0, False), (3, 0, True)),
        ((2, 1, True), (0, 0, False)),
    ],
)
def test_savers_go_both_ways_between_partitions(engines, tmp_path, saved, restored):
    writer, reader = engines
    writer(use_model, "save", f"{tmp_path}/m", TABLE, WORDS, *saved)
    got = reader(use_model, "restore", f"{tmp_path}/m", 0 * TABLE, WORDS[::-1], *restored)
    np.testing.assert_equal(got, [TABLE, WORDS])


def restore_slice(prefix, name, spec, dtype):
    [tensor] = tf.raw_ops.RestoreV2(
        prefix=prefix, tensor_names=[name], shape_and_slices=[spec], dtypes=[dtype]
    )
    return tf.Session().run(tensor)


def test_strings_are_cut_anew_too(stock, tmp_path):
    prefix = stock.run(use_model, "save", f"{tmp_path}/m", TABLE, WORDS, 0, 0, False)
    assert restore_slice(prefix, "words", "3 2 1,2:1,1", tf.string).tolist() == [[b"word"], [b"yz"]]


@pytest.mark.parametrize("spec", ["150 7 149,2:-", "150 7 0,2", "150 7 -1,2:-", f"{2**62} 7 -:-"])
def test_a_slice_must_lie_within_its_shape(spec):
    with pytest.raises(ValueError, match=r"slice|too many"):
        restore_slice("unused", "table", spec, tf.float32)


def test_a_type_that_shoal_lacks_spoils_only_its_own_tensor(stock, tmp_path):
    stock.run(save_tensors, f"{tmp_path}/m", {"z": np.array([1j]), "x": np.array([4])})
    reader = tf.train.NewCheckpointReader(tmp_path / "m")
    assert reader.get_variable_to_shape_map() == {"bfloat16": [2], "x": [1], "z": [1]}
    assert reader.get_tensor("x") == [4]
    with pytest.raises(tf.errors.UnimplementedError, match=r"'z' .* is complex128"):
        reader.get_tensor("z")


def strings(*texts):
    return np.array([text.encode() for text in texts], object)


def scalar(text):
    return np.array(str(text).encode(), object)


@pytest.mark.parametrize("spec", ["", "150 7 -:-", "150 7 60,20:2,3", "150 7 149,1:-"])
def test_restore_v2_cuts_as_stock_does(stock, shoal, tmp_path, spec):
    shoal(save_shards, f"{tmp_path}/m", TABLE)
    stock.check_op(
        "RestoreV2",
        prefix=scalar(tmp_path / "m"),
        tensor_names=strings("table"),
        shape_and_slices=strings(spec),
        dtypes=["float32"],
    )


@pytest.mark.parametrize(
    ("prefix", "name", "spec", "dtype"),
    [
        ("absent", "table", "", "float32"),
        ("m", "absent", "", "float32"),
        ("m", "table", "", "float64"),
        ("m", "table", "151 7 0,2:-", "float32"),
        ("m", "table", "150 x 0,2:-", "float32"),
    ],
)
def test_restore_v2_fails_as_stock_does(stock, shoal, tmp_path, prefix, name, spec, dtype):
    shoal(save_shards, f"{tmp_path}/m", TABLE)
    stock.check_op_fails(
        "RestoreV2",
        prefix=scalar(tmp_path / prefix),
        tensor_names=strings(name),
        shape_and_slices=strings(spec),
        dtypes=[dtype],
    )


@pytest.mark.parametrize(
    ("prefix", "names", "specs"),
    [
        ("two/levels/m", ["a", "b"], ["", ""]),
        ("m", ["a", "a"], ["", ""]),
        ("m", ["a", "b"], ["9 0,3", ""]),
        ("m", ["a"], [""]),
    ],
)
def test_save_v2_fails_as_stock_does(stock, tmp_path, prefix, names, specs):
    stock.check_op_fails(
        "SaveV2",
        prefix=scalar(tmp_path / prefix),
        tensor_names=strings(*names),
        shape_and_slices=strings(*specs),
        tensors=[np.arange(2), np.arange(2)],
    )


def test_merge_refuses_a_name_twice_and_may_skip_what_is_missing(stock, shoal, tmp_path):
    parts = [f"{tmp_path}/{name}" for name in "ab"]
    for part in parts:
        shoal(save_tensors, part, {})
    stock.check_op_fails(
        "MergeV2Checkpoints",
        checkpoint_prefixes=strings(*parts),
        destination_prefix=scalar(tmp_path / "m"),
    )
    merge = tf.raw_ops.MergeV2Checkpoints(
        checkpoint_prefixes=[f"{tmp_path}/absent", parts[0]],
        destination_prefix=f"{tmp_path}/./a",
        allow_missing_files=True,
    )
    tf.Session().run(merge)
    assert tf.train.list_variables(parts[0]) == [("bfloat16", [2])]
    assert tf.train.load_variable(parts[0], "bfloat16").size == 2
