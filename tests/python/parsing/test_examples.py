"""The parse_example family, against stock."""

import random
import struct

import numpy as np
import pytest

import shoal.v1 as tf

KEYS = ["a", "I1", "C10", "user", "user_id", "8 bytes.", "é" * 8, "k" * 130]
KEYS += [f"feature_{i}_of_the_user" for i in range(3)]
TYPES = ["string", "float32", "int64"]
FIELD_OF = {"string": 1, "float32": 2, "int64": 3}


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def feature(dtype, values, packed=True):
    """A Feature's bytes, written by hand so that every legal form can be had."""
    if dtype == "string":
        content = b"".join(field(1, value) for value in values)
    else:
        items = [varint(x) if dtype == "int64" else struct.pack("<f", x) for x in values]
        tag = b"\x08" if dtype == "int64" else b"\x0d"
        content = (
            field(1, b"".join(items)) if packed and items else b"".join(tag + x for x in items)
        )
    return field(FIELD_OF[dtype], content)


def entries(pairs):
    return b"".join(field(1, field(1, key.encode()) + field(2, value)) for key, value in pairs)


def example(**features):
    return field(1, entries(features.items()))


def random_values(rng, dtype, count):
    if dtype == "string":
        return [rng.randbytes(rng.choice([0, 3, 8, 15, 16, 200])) for _ in range(count)]
    if dtype == "float32":
        return [rng.choice([0.0, -1.5, 1e30, rng.random()]) for _ in range(count)]
    return [rng.choice([0, 1, 127, 128, -1, 2**40, -(2**63)]) for _ in range(count)]


def random_specs(rng, kinds):
    """{key: (kind, dtype, shape, default)}."""
    specs = {}
    for key in rng.sample(KEYS, rng.randint(1, 7)):
        kind, dtype, shape = rng.choice(kinds), rng.choice(TYPES), rng.choice([[], [], [1], [2, 2]])
        default = random_values(rng, dtype, int(np.prod(shape)) if kind == "fixed" else 1)
        has_default = kind in ("fixed", "padded") and rng.random() < 0.7
        specs[key] = (
            kind,
            dtype,
            [] if kind == "sparse" else shape,
            default if has_default else None,
        )
    return specs


def random_feature(rng, spec, noise):
    kind, dtype, shape, _ = spec
    count = int(np.prod(shape)) * (rng.choice([0, 1, 2, 40]) if kind in ("padded", "sparse") else 1)
    if rng.random() < noise:
        dtype, count = rng.choice([(rng.choice(TYPES), count + 1), (dtype, count + 1)])
    return feature(dtype, random_values(rng, dtype, count), packed=rng.random() < 0.8)


def random_features(rng, specs, noise):
    pairs = []
    for key in rng.sample(KEYS, len(KEYS)):
        spec = specs.get(key, ("sparse", rng.choice(TYPES), [], None))
        is_required = spec[0] == "fixed" and spec[3] is None
        if rng.random() >= (noise if is_required else 0.3):
            pairs.append((key, random_feature(rng, spec, noise)))
    return field(1, entries(pairs))


def random_lists(rng, specs, noise):
    pairs = [
        (
            key,
            b"".join(field(1, random_feature(rng, spec, noise)) for _ in range(rng.randint(0, 3))),
        )
        for key, spec in specs.items()
        if rng.random() >= (noise if spec[0] == "steps" else 0.3)
    ]
    return field(2, entries(pairs))


def outcomes(tf, records, specs, list_specs=None):
    """Each record parsed alone, or "refused"; and then all the good ones as a batch."""

    def spec_of(kind, dtype, shape, default):
        dtype = tf.as_dtype(dtype)
        if kind == "fixed":
            return tf.io.FixedLenFeature(shape, dtype, default)
        if kind == "sparse":
            return tf.io.VarLenFeature(dtype)
        return tf.io.FixedLenSequenceFeature(shape, dtype, kind != "steps", default)

    one, many = tf.placeholder(tf.string, []), tf.placeholder(tf.string, [None])
    specs = {key: spec_of(*spec) for key, spec in specs.items()}
    if list_specs is None:
        single, batch = tf.parse_single_example(one, specs), tf.parse_example(many, specs)
    else:
        lists = {key: spec_of(*spec) for key, spec in list_specs.items()}
        single = tf.parse_single_sequence_example(one, specs, lists)
        batch = tf.io.parse_sequence_example(many, specs, lists)
    shapes = [str(x.shape.as_list()) for x in tf.nest.flatten([single, batch])]
    good, results = [], []
    with tf.Session() as session:
        for record in records:
            try:
                results.append(session.run(single, {one: record}))
            except tf.errors.InvalidArgumentError:
                continue
            good.append(record)
        batches = [session.run(batch, {many: np.array(good, object)})]
        if list_specs is None:  # Stock fails on the context of no records.
            batches.append(session.run(batch, {many: np.array([], object)}))
    return [record in good for record in records], results, batches, shapes


@pytest.mark.parametrize("seed", range(30))
def test_random_examples(stock, seed):
    rng = random.Random(seed)
    specs = random_specs(rng, ["fixed", "fixed", "padded", "sparse"])
    # Joined messages merge, and the last value of a key wins.
    records = [
        b"".join(random_features(rng, specs, 0.04) for _ in range(rng.choice([1, 1, 2])))
        for _ in range(40)
    ]
    assert sum(stock.check(outcomes, records, specs)[0]) > 16


@pytest.mark.parametrize("seed", range(20))
def test_random_sequence_examples(stock, seed):
    rng = random.Random(seed)
    context = random_specs(rng, ["fixed", "sparse"])
    lists = random_specs(rng, ["steps", "optional steps", "sparse"])
    records = [
        random_features(rng, context, 0.03) + random_lists(rng, lists, 0.03) for _ in range(20)
    ]
    assert sum(stock.check(outcomes, records, context, lists)[0]) > 5


def test_a_feature_without_a_list_is_missing_but_an_empty_list_is_not(stock_2_15):
    records = [example(a=x) for x in (b"", feature("int64", []), feature("float32", []))]
    for spec, accepted in [
        (("fixed", "int64", [], 7), [True, False, False]),
        (("fixed", "int64", [0], None), [False, True, False]),
        (("padded", "int64", [2], 5), [True, True, False]),
        (("sparse", "int64", [], None), [True, True, False]),
    ]:
        assert stock_2_15.check(outcomes, records, {"a": spec})[0] == accepted


def parsed(records, specs, **options):
    with tf.Session() as session:
        return session.run(tf.parse_example(records, specs, **options))


def test_every_encoding_gives_what_the_protobuf_library_reads():
    unknown = b"\x78\x05" + field(9, b"xyz")
    one, two = feature("int64", [1]), feature("int64", [2, 3], packed=False)
    records = [
        field(1, field(1, field(2, one) + field(1, b"a"))),
        unknown + field(1, unknown + entries([("a", unknown + one + unknown)])),
        example(a=one + two),
        example(a=one + feature("float32", [1.0]) + two),
        example(a=field(3, field(1, b"\x01") + unknown + b"\x08\x02" + field(1, b"\x03"))),
        field(1, field(1, field(1, b"a"))),
    ]
    got = parsed(records, {"a": tf.FixedLenSequenceFeature([], tf.int64, True, -1)})["a"]
    expected = [tf.train.Example.FromString(r).features.feature["a"].int64_list for r in records]
    assert [row[row >= 0].tolist() for row in got] == [list(x.value) for x in expected]


def test_damaged_bytes_are_refused_or_read_but_never_crash():
    rng = random.Random(0)
    specs = {"a": ("fixed", "string", [], [b""]), "user": ("sparse", "int64", [], None)}
    specs["I1"] = ("padded", "float32", [], None)
    whole = random_features(rng, specs, 0) + random_lists(rng, {"a": specs["user"]}, 0)
    records = [whole[:i] + rng.randbytes(1) + whole[i + 1 :] for i in range(0, len(whole), 7)]
    accepted = outcomes(tf, [*records, whole[:9]], specs)[0]
    assert any(accepted) and not accepted[-1]


def test_a_large_batch_is_parsed_in_ranges():
    count = 30_000
    records = [
        example(n=feature("int64", [i]), words=feature("string", [b"%020d" % i] * (i % 8)))
        for i in range(count)
    ]
    got = parsed(
        records, {"n": tf.FixedLenFeature([], tf.int64), "words": tf.VarLenFeature(tf.string)}
    )
    assert got["n"].tolist() == list(range(count))
    places = [[i, j] for i in range(count) for j in range(i % 8)]
    assert got["words"].indices.tolist() == places
    assert got["words"].values.tolist() == [b"%020d" % i for i, _ in places]


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (b"", "the feature 'id' (int64) is required"),
        (example(id=feature("float32", [1])), "'id' has values of type float32, but int64"),
        (example(id=feature("int64", [1, 2])), "'id' has 2 values, but its shape [] takes 1"),
        (b"1,2.5,plain", "could not parse its 11 bytes as an Example; they begin '1,2.5,plain'"),
    ],
)
def test_a_bad_record_is_explained(record, words):
    records = [example(id=feature("int64", [1])), record]
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        parsed(records, {"id": tf.FixedLenFeature([], tf.int64)}, example_names=["good", "bad"])
    assert "record 1 ('bad'): " in caught.value.message and words in caught.value.message


def parse_with(tf, records, specs):
    with tf.Session() as session:
        return session.run(tf.parse_example(records, eval(specs, {"tf": tf})))


@pytest.mark.parametrize(
    "specs",
    [
        "{'a': tf.FixedLenFeature(2, tf.int64, [1, 2])}",
        "{'a': tf.FixedLenFeature([2, 1], tf.float32, [1, 2])}",
        "{b'a': tf.FixedLenFeature((), tf.int64, tf.constant(3, tf.int64))}",
        "{'s': tf.SparseFeature('i', 'v', tf.float32, 9)}",
        "{'s': tf.SparseFeature(['i', 'i'], 'v', tf.float32, [9, 8], True),"
        " 'i': tf.VarLenFeature(tf.int64)}",
    ],
)
@pytest.mark.parametrize("is_batch", [True, False])
def test_ways_to_write_a_spec(stock, specs, is_batch):
    record = example(i=feature("int64", [3, 1]), v=feature("float32", [1, 2]))
    stock.check(parse_with, [record, b"", record] if is_batch else record, specs)


@pytest.mark.parametrize(
    "specs",
    [
        "{}",
        "{'a': 3}",
        "{'a': tf.FixedLenFeature([], tf.int32, 0)}",
        "{'a': tf.FixedLenFeature([None], tf.int64)}",
        "{'a': tf.FixedLenFeature(None, tf.int64)}",
        "{'a': tf.FixedLenFeature([2], tf.int64, 0)}",
        "{'a': tf.FixedLenFeature([2, 1], tf.int64, tf.constant([1, 2], tf.int64))}",
        "{'a': tf.FixedLenSequenceFeature([], tf.int64)}",
        "{'a': tf.FixedLenSequenceFeature([2], tf.int64, True, [1, 2])}",
        "{'s': tf.SparseFeature('i', 'v', tf.int64, 9), 'i': tf.VarLenFeature(tf.string)}",
    ],
)
def test_bad_specs(stock, specs):
    stock.check_fails(parse_with, [b""], specs)


def strings(*values):
    return np.array(values, object)


STEPS = field(1, feature("int64", [1, 2])) + field(1, feature("int64", [3, 4]))
RECORDS = [
    example(d=feature("int64", [5]), s=feature("string", [b"x"]), r=feature("float32", [1, 2]))
    + field(2, entries([("d", STEPS), ("s", STEPS), ("r", STEPS)])),
    b"",
]


@pytest.mark.parametrize("serialized", [strings(*RECORDS), np.array(RECORDS[0], object)])
@pytest.mark.parametrize("splits", ["int32", "int64"])
def test_the_later_ops_take_keys_as_tensors_and_give_ragged_features(stock, serialized, splits):
    keys = {"sparse_keys": strings("s"), "dense_keys": strings("d"), "ragged_keys": strings("r")}
    features = keys | {
        "dense_defaults": [np.int64(7)],
        "sparse_types": ["string"],
        "dense_shapes": [[]],
        "ragged_value_types": ["float32"],
        "ragged_split_types": [splits],
    }
    stock.check_op(
        "ParseExampleV2", serialized=serialized, names=strings(), num_sparse=1, **features
    )
    lists = keys | {
        "dense_missing_assumed_empty": np.array([True]),
        "sparse_types": ["int64"],
        "dense_types": ["int64"],
        "dense_shapes": [[2]],
        "ragged_value_types": ["int64"],
        "ragged_split_types": [splits],
    }
    if serialized.ndim == 0:  # Stock leaves the splits between the records of a scalar unset.
        for group in (features, lists):
            group |= {"ragged_keys": strings(), "ragged_value_types": [], "ragged_split_types": []}
    stock.check_op(
        "ParseSequenceExampleV2",
        serialized=serialized,
        debug_name=strings(),
        Ncontext_sparse=1,
        Nfeature_list_sparse=1,
        Nfeature_list_dense=1,
        **{f"context_{name}": value for name, value in features.items()},
        **{f"feature_list_{name}": value for name, value in lists.items()},
    )


def test_keys_may_change_between_steps():
    keys = tf.placeholder(tf.string)
    record = example(a=feature("int64", [1]), b=feature("int64", [2]))
    no_ragged = {"ragged_keys": [], "ragged_value_types": [], "ragged_split_types": []}
    values = tf.raw_ops.ParseExampleV2(
        serialized=record, names=[], sparse_keys=[], dense_keys=keys, num_sparse=0, sparse_types=[],
        dense_defaults=[np.int64(0)] * 2, dense_shapes=[[], []], **no_ragged,
    ).dense_values  # fmt: skip
    with tf.Session() as session:
        assert session.run(values, {keys: ["a", "b"]}) == [1, 2]
        assert session.run(values, {keys: ["b", "c"]}) == [2, 0]
        for wrong, words in [(["a"], "2 keys"), (["a", "a"], "twice")]:
            with pytest.raises(tf.errors.InvalidArgumentError, match=words):
                session.run(values, {keys: wrong})


def run_imported(tf, graph_def, names):
    outputs = tf.import_graph_def(tf.GraphDef.FromString(graph_def), return_elements=names)
    with tf.Session() as session:
        return session.run(outputs)


def test_stock_runs_the_older_ops_that_we_build(stock):
    context = {"d": tf.FixedLenFeature([], tf.int64, 7), "s": tf.VarLenFeature(tf.string)}
    lists = {"d": tf.FixedLenSequenceFeature([2], tf.int64, True), "s": tf.VarLenFeature(tf.int64)}
    tf.parse_example(RECORDS, context)
    tf.parse_single_example(RECORDS[0], context)
    tf.io.parse_sequence_example(RECORDS, context, lists)
    tf.parse_single_sequence_example(RECORDS[0], context, lists)
    graph = tf.get_default_graph()
    nodes = [node for node in graph.get_operations() if node.type.startswith("Parse")]
    assert [node.type for node in nodes] == [
        "ParseExample", "ParseSingleExample", "ParseSequenceExample", "ParseSingleSequenceExample",
    ]  # fmt: skip
    names = [output.name for node in nodes for output in node.outputs]
    stock.check(run_imported, graph.as_graph_def().SerializeToString(), names)
