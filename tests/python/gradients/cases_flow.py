"""The gradients of identities, hand-built branches and TensorArrays."""

import shoal.v1 as tf
from support.finite_differences import Case, spread


def _branch(switch, x, taken):
    no, yes = switch(data=x, pred=tf.constant(taken))
    return tf.raw_ops.Merge(inputs=[tf.sin(no), yes * yes])[0]


def _one_sided(x, taken):
    no, yes = tf.raw_ops.Switch(data=x, pred=tf.constant(taken))
    return tf.raw_ops.Merge(inputs=[tf.stop_gradient(no) * 0, yes * yes])[0] + x


def _array(size, **options):
    return tf.TensorArray(tf.float64, size, **options)


def _read_twice(x, y):
    array = _array(3, clear_after_read=False).write(0, x).write(2, y).write(1, x * y)
    return array.read(0) * array.read(0) + array.read(2)


def _grown(x, y):
    return _array(0, dynamic_size=True).write(0, x).write(1, y).stack()


def _pieces(x):
    array = _array(3, infer_shape=False, clear_after_read=False).split(x, [1, 0, 3])
    return [tf.square(array.concat()), array.read(2)]


def _only_one_piece(x):
    return _array(2, infer_shape=False).split(x, [1, 3]).read(1)


CASES = [
    Case("Identity", tf.identity, spread(2)),
    Case("Snapshot", lambda x: tf.raw_ops.Snapshot(input=x), spread(2)),
    Case(
        "PlaceholderWithDefault",
        lambda x: tf.placeholder_with_default(x, None),
        spread(2),
    ),
    Case(
        "RefIdentity",
        lambda v: tf.raw_ops.RefIdentity(input=v),
        spread(2),
        variables="ref",
    ),
    *(
        case
        for taken in (False, True)
        for case in (
            Case("Switch Merge", _branch, tf.raw_ops.Switch, spread(2), taken),
            Case(
                "RefSwitch",
                _branch,
                tf.raw_ops.RefSwitch,
                spread(2),
                taken,
                variables="ref",
            ),
            Case("Switch", _one_sided, spread(2), taken),
        )
    ),
    Case(
        "TensorArrayWriteV3 TensorArrayReadV3",
        _read_twice,
        spread(2),
        spread(2, seed=1),
    ),
    Case("TensorArrayWriteV3 TensorArrayGatherV3", _grown, spread(2), spread(2, seed=1)),
    Case(
        "TensorArrayScatterV3 TensorArrayGatherV3",
        lambda x: _array(4).scatter([2, 0, 3], x).gather([3, 2]),
        spread(3, 2),
    ),
    Case("TensorArraySplitV3 TensorArrayConcatV3", _pieces, spread(4, 2)),
    Case("TensorArraySplitV3", _only_one_piece, spread(4, 2)),
]
