"""Our messages are stock's on the wire, and the engine reads and writes them as stock does."""

import importlib
import pkgutil

import numpy as np
import pytest
import shoal._wire
from google.protobuf import descriptor_pb2
from hypothesis import given, settings
from hypothesis import strategies as st
from shoal._wire.tensor_pb2 import TensorProto

import shoal.v1 as tf


def our_files():
    modules = [module.name for module in pkgutil.iter_modules(shoal._wire.__path__)]
    descriptors = [importlib.import_module(f"shoal._wire.{name}").DESCRIPTOR for name in modules]
    return [descriptor_pb2.FileDescriptorProto.FromString(d.serialized_pb) for d in descriptors]


def stock_definitions(tf, names):
    """The serialised descriptor of each top-level message or enum, under its short name."""
    import importlib
    import pkgutil

    from google.protobuf import descriptor_pb2

    modules = ["tensorflow.python.training.checkpoint_state_pb2"]
    for folder in ("example", "framework", "protobuf", "util"):
        package = importlib.import_module(f"tensorflow.core.{folder}")
        found = pkgutil.iter_modules(package.__path__, package.__name__ + ".")
        modules += [module.name for module in found if module.name.endswith("_pb2")]
    definitions = {}
    for module in map(importlib.import_module, modules):
        for name in names & vars(module).keys():
            descriptor = getattr(module, name).DESCRIPTOR
            is_enum = hasattr(descriptor, "values")
            proto = (
                descriptor_pb2.EnumDescriptorProto()
                if is_enum
                else descriptor_pb2.DescriptorProto()
            )
            descriptor.CopyToProto(proto)
            definitions[name] = proto.SerializeToString()
    return definitions


def facts(definition, path=""):
    """What the wire and the text format depend on, for a message or an enum and all inside it."""
    path += "." + definition.name
    if isinstance(definition, descriptor_pb2.EnumDescriptorProto):
        return {(path, value.name, value.number) for value in definition.value}
    found = set()
    for field in definition.field:
        kind = (field.type, field.label, field.type_name.rpartition(".")[2])
        found.add((path, field.name, field.number, *kind, field.HasField("oneof_index")))
    return found.union(*(facts(d, path) for d in (*definition.nested_type, *definition.enum_type)))


def test_every_field_and_enum_value_is_stocks(stock):
    ours = {d.name: d for file in our_files() for d in (*file.message_type, *file.enum_type)}
    theirs = stock.run(stock_definitions, set(ours))
    assert ours.keys() - theirs.keys() == {"ChainLinkProto"} and len(theirs) > 30
    added = set()
    for name, stocks in theirs.items():
        added |= facts(ours[name]) - facts(type(ours[name]).FromString(stocks))
    # Stock passes over the fields of our own, as long as it has no use for their number.
    own = {"BundleEntryProto": "shoal_mod_shards", "BundleHeaderProto": "shoal_link"}
    assert {fact[:3] for fact in added} == {(f".{name}", x, 1001) for name, x in own.items()}
    for name in own:
        message = descriptor_pb2.DescriptorProto.FromString(theirs[name])
        assert 1001 not in {field.number for field in message.field}


def test_our_package_is_our_own():
    assert {file.package for file in our_files()} == {"shoal.wire"}


def encoded(tf, dtype, values):
    return tf.make_tensor_proto(np.array(values, dtype)).SerializeToString()


def decoded(tf, message):
    proto = type(tf.make_tensor_proto(0)).FromString(message)
    return tf.make_ndarray(proto)


TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64"


@pytest.mark.parametrize("dtype", TYPES.split())
def test_tensors_travel_both_ways(stock, dtype):
    for values in (1, [[1]], [[0, 1], [2, 3]], [[]]):
        expected = np.array(values, dtype)
        from_stock = decoded(tf, stock.run(encoded, dtype, values))
        from_shoal = stock.run(decoded, encoded(tf, dtype, values))
        for array in (from_stock, from_shoal):
            np.testing.assert_array_equal(array, expected, strict=True)


def proto(dtype, sizes, **fields):
    shape = {"dim": [{"size": size} for size in sizes]}
    return TensorProto(dtype=dtype, tensor_shape=shape, **fields)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (proto("DT_INT8", [3], int_val=[-1, 2]), [-1, 2, 2]),
        (proto("DT_FLOAT", [2]), [0, 0]),
        (proto("DT_STRING", [2], string_val=[b"a"]), [b"a", b"a"]),
        (proto("DT_STRING", [2], tensor_content=b"\2\0ab"), [b"ab", b""]),
        (proto("DT_BOOL", [2], tensor_content=b"\7\0"), [True, False]),
        (proto("DT_BFLOAT16", [1], half_val=[0x3FC0]), [1.5]),
    ],
)
def test_every_way_to_write_elements_is_read(message, expected):
    assert tf.make_ndarray(message).tolist() == expected


@pytest.mark.parametrize(
    ("message", "error"),
    [
        (TensorProto(), ValueError),
        (proto("DT_FLOAT", [-1]), ValueError),
        (proto("DT_FLOAT", [2**62, 2**62]), ValueError),
        (proto("DT_FLOAT", [2], tensor_content=b"12345"), ValueError),
        (proto("DT_FLOAT", [1], float_val=[1, 2]), ValueError),
        (proto("DT_COMPLEX64", [1], scomplex_val=[1]), ValueError),
        (proto("DT_STRING", [2], tensor_content=b"\5\0ab"), ValueError),
        (proto("DT_STRING", [2**40], tensor_content=b"\0"), ValueError),
        (proto("DT_QINT8", []), tf.errors.UnimplementedError),
    ],
)
def test_a_malformed_tensor_is_refused(message, error):
    with pytest.raises(error):
        tf.make_ndarray(message)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.binary(max_size=3), max_size=4), st.integers(0, 12), st.binary(max_size=2))
def test_string_content_is_read_exactly_or_refused(strings, cut, junk):
    whole = bytes(map(len, strings)) + b"".join(strings)
    content = whole[:cut] + junk
    try:
        got = tf.make_ndarray(proto("DT_STRING", [len(strings)], tensor_content=content)).tolist()
    except ValueError:
        assert content != whole
    else:
        assert content == b"" or content.endswith(b"".join(got))
        assert content != whole or got == strings


def run_graph(tf, graph_def):
    (result,) = tf.import_graph_def(tf.GraphDef.FromString(graph_def), return_elements=["result:0"])
    with tf.Session() as session:
        return session.run(result, {"import/scale:0": 2})


def test_stock_runs_a_graph_that_we_wrote(stock):
    rows = tf.squeeze(tf.constant([[[1.0, 2.0], [3.0, 4.0]]]), [0])
    scaled = tf.matmul(rows, rows, transpose_a=True) * tf.placeholder(tf.float32, [], "scale")
    tf.identity_n([tf.as_string(scaled[0], precision=1), rows], name="result")
    got = stock.run(run_graph, tf.get_default_graph().as_graph_def().SerializeToString())
    assert got.tolist() == [b"20.0", b"28.0"]
