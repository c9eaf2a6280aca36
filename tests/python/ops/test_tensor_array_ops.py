"""The kernels of TensorArrays and stacks, reached through their raw ops."""

import subprocess
import sys

import numpy as np
import pytest

import shoal.v1 as tf
from support.arrays import WIDTHS, numbered

raw = tf.raw_ops
errors = tf.errors


def perform(tf, steps, options):
    """Runs (op, arguments) pairs in order on a new array; returns what they read, or the error."""
    op = tf.raw_ops
    options = {"dtype": "float32", "size": 3, **options}
    handle, flow = op.TensorArrayV3(**options)
    forward, results, previous = handle, [], flow
    for name, arguments in steps:
        arguments = dict(arguments, handle=forward if "Grad" in name else handle)
        if name == "forward":
            handle = forward
            continue
        if name != "TensorArrayCloseV3":
            arguments["flow_in"] = flow
        if name in ("TensorArrayReadV3", "TensorArrayGatherV3", "TensorArrayConcatV3"):
            arguments.setdefault("dtype", options["dtype"])
        if "value" in arguments:
            value = tf.constant(arguments["value"])
            arguments["value"] = tf.placeholder_with_default(value, None)
        with tf.control_dependencies([previous]):
            made = getattr(op, name)(**arguments)
        previous = made[-1] if isinstance(made, tuple) else made
        if "Grad" in name:
            handle = made[0]
        elif "dtype" in arguments or "Size" in name:
            results += made if isinstance(made, tuple) else [made]
    try:
        with tf.Session() as session:
            return session.run([results, previous])[0]
    except tf.errors.OpError as error:
        return type(error).__name__


def write(index, value):
    return "TensorArrayWriteV3", {"index": index, "value": value}


def read(index, **options):
    return "TensorArrayReadV3", {"index": index, **options}


def gather(*indices, **options):
    return "TensorArrayGatherV3", {"indices": np.int32(indices), **options}


def scatter(indices, value):
    return "TensorArrayScatterV3", {"indices": indices, "value": value}


def split(value, lengths):
    return "TensorArraySplitV3", {"value": value, "lengths": np.int64(lengths)}


def concat(**options):
    return "TensorArrayConcatV3", options


def grad(source="a"):
    return "TensorArrayGradV3", {"source": source}


SIZE, CLOSE, FORWARD = ("TensorArraySizeV3", {}), ("TensorArrayCloseV3", {}), ("forward", {})
WIDER_GRAD = "TensorArrayGradWithShape", {"source": "a", "shape_to_prepend": [2]}
INVALID, UNIMPLEMENTED = "InvalidArgumentError", "UnimplementedError"
DYNAMIC, PAIRS = {"dynamic_size": True}, {"element_shape": [2]}
A, B = [1.0, 2.0], [3.0, 4.0]

RULES = {
    "second write": ([write(0, A), write(0, A)], {}, INVALID),
    "write past the size": ([write(3, A)], {}, INVALID),
    "write before the start": ([write(-1, A)], DYNAMIC, INVALID),
    "write that grows": ([write(6, A), SIZE, read(6)], DYNAMIC, [7, A]),
    "write of another type": ([write(0, [1, 2])], {}, INVALID),
    "write of another shape": ([write(0, [1.0])], PAIRS, INVALID),
    "write after a read": ([read(0), write(0, A)], PAIRS, INVALID),
    "ragged writes": ([write(0, A), write(1, 5.0), read(1)], {}, [5]),
    "first write fixes the shape": (
        [write(0, A), write(1, 5.0)],
        {"identical_element_shapes": True},
        INVALID,
    ),
    "second read": ([write(0, A), read(0), read(0)], {}, INVALID),
    "second read, kept": ([write(0, A), read(0), read(0)], {"clear_after_read": False}, [A, A]),
    "read past the size": ([read(3)], PAIRS, INVALID),
    "read of another type": ([write(0, A), read(0, dtype="int32")], {}, INVALID),
    "unwritten, shape known": ([read(1)], PAIRS, [[0, 0]]),
    "unwritten, shape unknown": ([read(1)], {"element_shape": [None]}, INVALID),
    "gather with gaps": ([write(2, A), gather(2, 0, element_shape=[2])], {}, [[A, [0, 0]]]),
    "gather of ragged elements": ([write(0, A), write(1, [1.0]), gather(0, 1)], {}, INVALID),
    "empty stack, shape known": ([gather(**PAIRS)], PAIRS, [np.zeros((0, 2))]),
    "empty stack, shape unknown": ([gather()], {}, UNIMPLEMENTED),
    "scatter that grows": ([scatter([4, 0], [A, B]), SIZE, read(0)], DYNAMIC, [5, B]),
    "scatter of too many rows": ([scatter([0], [A, B])], {}, INVALID),
    "split and concat": ([split(A + B, [1, 0, 3]), concat()], {}, [A + B, [1, 0, 3]]),
    "split into too few": ([split(A, [1, 1])], {}, INVALID),
    "split that leaves some": ([split(A + B, [1, 1, 1])], {}, INVALID),
    "concat of scalars": ([write(0, 1.0), concat()], {"size": 1}, INVALID),
    "empty concat": ([concat(element_shape_except0=[2])], {"size": 0}, [np.zeros((0, 2)), []]),
    "empty concat, shape unknown": ([concat()], {"size": 0}, UNIMPLEMENTED),
    "negative size": ([SIZE], {"size": -1}, INVALID),
    "use after close": ([CLOSE, write(0, A)], {}, INVALID),
    "gradient has the same size": ([write(4, A), grad(), SIZE], DYNAMIC, [5]),
    "gradient stops growth": ([grad(), FORWARD, write(3, A)], DYNAMIC, INVALID),
    "gradients add up": ([grad(), write(0, A), grad(), write(0, B), read(0)], {}, [[4, 6]]),
    "a gradient per source": ([grad(), write(0, A), grad("b"), write(0, B), read(0)], {}, [B]),
    "unwritten gradient": ([write(0, A), read(0), grad(), read(0)], {}, [A, [0, 0]]),
    "gradient of another shape": ([write(0, A), grad(), write(0, [1.0])], {}, INVALID),
    "wider gradient": ([write(0, A), WIDER_GRAD, read(0)], {}, [np.zeros((2, 2))]),
    "gradient of a split": (
        [split(A + B, [1, 1, 2]), grad(), write(2, A), concat()],
        {},
        [[0, 0, *A], [1, 1, 2]],
    ),
}


@pytest.mark.parametrize("steps, options, expected", RULES.values(), ids=RULES)
def test_rules(stock, steps, options, expected):
    np.testing.assert_equal(stock.check(perform, steps, options), expected)


@pytest.mark.parametrize("dtype", WIDTHS)
def test_elements_of_any_type(dtype):
    rows = numbered((3, 400), dtype)
    steps = [scatter([2, 0, 1], rows), gather(1, 2), read(0)]
    stacked, single = perform(tf, steps, {"dtype": tf.as_dtype(dtype)})
    np.testing.assert_array_equal(stacked, rows[[2, 0]], strict=True)
    np.testing.assert_array_equal(single, rows[1], strict=True)


def test_each_run_makes_a_new_array():
    value = tf.placeholder(tf.int32)

    def body(i, total):
        handle, flow = raw.TensorArrayV3(size=1, dtype=tf.int32)
        flow = raw.TensorArrayWriteV3(handle=handle, index=0, value=value * i, flow_in=flow)
        element = raw.TensorArrayReadV3(handle=handle, index=0, flow_in=flow, dtype=tf.int32)
        return i + 1, total + tf.reshape(element, [])

    _, total = tf.while_loop(lambda i, _: i < 100, body, [0, 0])
    with tf.Session() as session:
        assert [session.run(total, {value: v}) for v in (1, 2)] == [4950, 9900]


# Held to the end of the step, these would take 4 GB.
LOOP_OF_ARRAYS = """
import shoal.v1 as tf
raw = tf.raw_ops

def body(i):
    megabyte = tf.fill([1 << 18], tf.cast(i, tf.float32))
    handle, flow = raw.TensorArrayV3(size=1, dtype=tf.float32)
    flow = raw.TensorArrayWriteV3(handle=handle, index=0, value=megabyte, flow_in=flow)
    handle, flow = raw.TensorArrayGradV3(handle=handle, flow_in=flow, source="a")
    flow = raw.TensorArrayWriteV3(handle=handle, index=0, value=megabyte + 1, flow_in=flow)
    stack = raw.StackV2(max_size=tf.cast(flow, tf.int32) - 1, elem_type=tf.float32)
    with tf.control_dependencies([raw.StackPushV2(handle=stack, elem=megabyte + 2)]):
        return i + 1

with tf.Session() as session:
    assert session.run(tf.while_loop(lambda i: i < 1400, body, [0])) == 1400
with open("/proc/self/status") as status:
    print(next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) >> 10)
"""


def test_arrays_and_stacks_made_in_a_loop_are_freed_as_it_goes():
    command = [sys.executable, "-c", LOOP_OF_ARRAYS]
    peak_megabytes = int(
        subprocess.run(command, stdout=subprocess.PIPE, timeout=120, check=True).stdout
    )
    assert peak_megabytes < 1000


def on_stack(actions, max_size=-1):
    """Pushes each value, and pops at each type; None closes the stack."""
    handle = previous = raw.StackV2(max_size=max_size, elem_type=tf.int32)
    popped = []
    for action in actions:
        with tf.control_dependencies([previous]):
            if action is None:
                previous = raw.StackCloseV2(handle=handle)
            elif isinstance(action, tf.DType):
                previous = raw.StackPopV2(handle=handle, elem_type=action)
                popped.append(previous)
            else:
                previous = raw.StackPushV2(handle=handle, elem=action)
    with tf.Session() as session:
        return [value.tolist() for value in session.run([popped, previous])[0]]


def test_a_stack_gives_back_the_last_pushed():
    pop = tf.int32
    assert on_stack([1, [2, 3], pop, 4, pop, pop], max_size=2) == [[2, 3], 4, 1]


@pytest.mark.parametrize(
    "actions, cause",
    [
        ([tf.int32], "empty"),
        ([1, 2], "overflowed"),
        ([1.0], "holds int32"),
        ([1, tf.float32], "holds int32"),
        ([None, 1], "closed"),
    ],
)
def test_misuse_of_a_stack(actions, cause):
    with pytest.raises(errors.InvalidArgumentError, match=cause):
        on_stack(actions, max_size=1)
