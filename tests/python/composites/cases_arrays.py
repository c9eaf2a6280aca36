"""Functions that measure, fill, rearrange and cut tensors."""

import numpy as np

from support.composites import Call, StockFault, case, derivatives


def _axis(d, rank):
    return d.integer(-rank, rank - 1)


@case("shape", "size", "rank", "zeros_like", "ones_like", "transpose", "identity", "squeeze")
def of_one_tensor(d):
    return Call(f"tf.{d.name}(x)", x=d.floats(d.shape()))


@case("zeros", "ones")
def filled(d):
    return Call(f"tf.{d.name}(shape, dtype)", shape=d.integers([d.size()], 0, 3), dtype=d.dtype)


@case("range")
def steps(d):
    start, limit = d.integers([], -3, 1), d.integers([], 1, 5, np.int32)
    return Call(
        "tf.range(start, limit, delta)", start=start, limit=limit, delta=d.choice(1, 2, 0.5)
    )


@case("linspace")
def evenly_spaced(d):
    shape = d.shape(0, 2)
    ends = [d.floats(shape, exact=True) for _ in range(2)]
    axis = _axis(d, len(shape) + 1)
    return Call("tf.linspace(*ends, num, axis=axis)", ends=ends, num=d.integer(1, 5), axis=axis)


@case("eye")
def identity_matrices(d):
    rows = d.choice(d.batch(), d.integers([], 0, 3, np.int32, exact=True))
    source = "tf.eye(rows, columns, batch, dtype)"
    return Call(
        source, rows=rows, columns=d.choice(None, 2), batch=d.choice(None, [2]), dtype=d.dtype
    )


@case("pad")
def padded(d):
    shape = d.shape(1, 3)
    paddings = [[d.integer(0, 2), d.integer(0, 2)] for _ in shape]
    if d.chance(0.5):
        paddings[0][0] = d.integers([], 0, 2, np.int32, exact=True)
    source = "tf.pad(x, paddings, constant_values=filler)"
    return Call(source, x=d.floats(shape), paddings=paddings, filler=d.choice(0, 1.5))


@case("pad")
def mirrored(d):
    shape = d.shape(1, 3)
    paddings = [[d.integer(0, min(size, 2)) for _ in "ab"] for size in shape]
    mode = d.choice("REFLECT", "symmetric") if 0 not in shape else "SYMMETRIC"
    x = d.floats(shape, exact=0 in shape)
    return Call("tf.pad(x, paddings, mode)", x=x, paddings=paddings, mode=mode)


@case("concat", "stack")
def joined(d):
    shape = d.shape(1, 3)
    pieces = [d.floats(shape, exact=0 in shape) for _ in range(d.integer(1, 3))]
    return Call(f"tf.{d.name}(pieces, axis)", pieces=pieces, axis=_axis(d, len(shape)))


@case("unstack")
def unstacked(d):
    shape = d.shape(1, 3)
    axis = _axis(d, len(shape))
    return Call("tf.unstack(x, n, axis)", x=d.floats(shape), n=shape[axis] or 1, axis=axis)


@case("split")
def cut(d):
    shape = [*d.shape(0, 2), 4]
    return Call("tf.split(x, parts, -1)", x=d.floats(shape), parts=d.choice(1, 2, [1, 3], [2, -1]))


@case("tile")
def tiled(d):
    shape = d.shape(1, 3)
    return Call(
        "tf.tile(x, times)", x=d.floats(shape), times=d.integers([len(shape)], 0, 2, np.int32)
    )


@case("where", "where_v2")
def chosen(d):
    shape = d.shape(1, 3)
    mask = d.booleans(d.choice(shape, shape, shape[:1] if d.name == "where" else shape[-1:]))
    return Call(f"tf.{d.name}(mask, x, y)", mask=mask, x=d.floats(shape), y=d.floats(shape))


@case("one_hot")
def one_hot(d):
    indices, on = d.integers(d.shape(0, 2), -1, 4), d.choice(None, d.dtype(3))
    source = "tf.one_hot(indices, 4, on, axis=axis, dtype=dtype)"
    return Call(source, indices=indices, on=on, axis=d.choice(None, 0), dtype=d.dtype)


WRAPPED_LENGTHS = StockFault(
    "it casts the lengths to the type of maxlen",
    lambda v: np.any(v.lengths > 2**31),
    lambda v: {"values": [np.arange(v.maxlen) < v.lengths[..., None]]},
)


@case("sequence_mask", faults=[WRAPPED_LENGTHS])
def masks(d):
    shape, maxlen = d.shape(1, 2), d.choice(None, 3)
    lengths = d.random.integers(0, 5, shape) + (2**32 if maxlen and d.chance(0.3) else 0)
    return Call("tf.sequence_mask(lengths, maxlen)", lengths=d.operand(lengths), maxlen=maxlen)


@case("Tensor.__getitem__")
def subscript(d):
    items = [0, -1, None, slice(None), slice(1, None), slice(None, None, -1), slice(0, 2**40, 2)]
    key = [d.choice(*items) for _ in range(d.integer(1, 2))]
    if d.chance(0.3):
        key.insert(0, Ellipsis)
    return Call("tf.Tensor.__getitem__(x, key)", x=d.floats(d.shape(2, 3)), key=tuple(key))


@case("gather")
def gathered(d):
    shape = [d.size() for _ in range(d.integer(1, 3))]
    axis = _axis(d, len(shape))
    indices = d.integers(d.shape(0, 2), 0, shape[axis] - 1)
    return Call("tf.gather(x, indices, axis=axis)", x=d.floats(shape), indices=indices, axis=axis)


@case("gather")
def gathered_by_batch(d):
    batch, width = d.size(), d.size()
    x = d.floats([batch, width, *d.choice([], [2])], knowledge="known")
    indices = d.integers([batch, d.size()], 0, width - 1, knowledge="known", exact=True)
    return Call("tf.gather(x, indices, batch_dims=1)", x=x, indices=indices)


@case("gather_nd")
def gathered_by_coordinates(d):
    batch = d.choice([], [2])
    x = d.floats([*batch, 3, 3], exact=True)
    indices = d.integers([*batch, d.size(), d.integer(1, 2)], 0, 2, exact=bool(batch))
    return Call("tf.gather_nd(x, indices, batch_dims=n)", x=x, indices=indices, n=len(batch))


MASK_TOO_SHORT = StockFault(
    "it takes a mask of another size than the tensor's axes",
    lambda v: v.mask.size != np.prod(v.x.shape[v.axis :][: v.mask.ndim]),
    lambda v: {"raises": True},
)


@case("boolean_mask", faults=[MASK_TOO_SHORT])
def masked(d):
    shape = [d.size() for _ in range(d.integer(1, 3))]
    axis = d.integer(0, len(shape) - 1)
    mask = d.booleans(shape[axis : d.integer(axis + 1, len(shape))], knowledge="partial")
    x = d.floats(shape, exact=True)
    return Call("tf.boolean_mask(x, mask, axis=axis)", x=x, mask=mask, axis=axis)


@case("dynamic_partition")
def dealt(d):
    shape = d.shape(1, 2)
    parts = d.integers(shape[:1], 0, 2, np.int32)
    return Call("tf.dynamic_partition(x, parts, 3)", x=d.floats(shape), parts=parts)


def _stitch(v, first, second):
    rows = np.zeros_like(first)
    rows[v.indices[0]] = first
    for index, row in zip(v.indices[1], second, strict=True):
        rows[index] = row
    return rows


OVERWRITTEN_ROWS = StockFault(
    "a row that a later one overwrites may get a gradient",
    lambda v: True,
    lambda v: derivatives(lambda *data: [_stitch(v, *data)], *v.data),
)


@case("dynamic_stitch", faults=[OVERWRITTEN_ROWS])
def stitched(d):
    count, row = d.size(), d.choice([], [2])
    indices = [d.random.permutation(count), d.random.integers(0, count, 2)]
    data = [d.floats([len(each), *row], exact=True) for each in indices]
    indices = [d.operand(each.astype(np.int32), exact=True) for each in indices]
    return Call("tf.dynamic_stitch(indices, data)", indices=indices, data=data)
