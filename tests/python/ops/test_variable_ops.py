"""Ref and resource variables, and the containers and names by which sessions share state."""

import numpy as np
import pytest

import shoal.v1 as tf
from support.arrays import NUMBERS, WIDTHS, i32, i64, numbered
from support.waiting import start

raw = tf.raw_ops
errors = tf.errors
both_kinds = pytest.mark.parametrize("use_resource", [False, True], ids=["ref", "resource"])


@pytest.fixture
def session():
    with tf.Session() as opened:
        yield opened


@pytest.fixture
def target():
    server = tf.train.Server({"ps": ["127.0.0.1:0"]})
    yield server.target
    server.stop()


def after_update(tf, initial, op, arguments):
    """The value of a variable after one op."""
    variable = tf.Variable(initial, use_resource=op.startswith("Resource") or op.endswith("Op"))
    if variable.op.type == "VariableV2":
        arguments = {"ref": variable, **arguments}
    else:
        is_ref = "Nd" in op or "Slice" in op
        arguments = {"ref" if is_ref else "resource": variable.handle, **arguments}
    update = getattr(tf.raw_ops, op)(**arguments)
    with tf.Session() as session:
        session.run(variable.initializer)
        session.run(update)
        return session.run(variable)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_arithmetic_updates(stock, dtype):
    initial, rows = numbered((4, 2), dtype) * 8, numbered((3, 2), dtype) + 1
    for op in ("AssignAdd", "AssignSub", "AssignAddVariableOp", "AssignSubVariableOp"):
        stock.check(after_update, initial, op, {"value": numbered((4, 2), dtype)})
    for op in ("ScatterAdd", "ScatterSub", "ResourceScatterAdd", "ResourceScatterSub"):
        stock.check(after_update, initial, op, {"indices": i64(3, 0, 3), "updates": rows})
    for op in ("ScatterNdAdd", "ScatterNdSub", "ResourceScatterNdAdd", "ResourceScatterNdSub"):
        indices = np.int32([[3], [0], [3]])
        stock.check(after_update, initial, op, {"indices": indices, "updates": rows})


@pytest.mark.parametrize("dtype", [np.float64, np.int32])
@pytest.mark.parametrize(
    "op",
    [
        "ScatterMul",
        "ScatterDiv",
        "ScatterMin",
        "ScatterMax",
        "ScatterAdd",
        "ScatterUpdate",
        "ResourceScatterMul",
        "ResourceScatterDiv",
        "ResourceScatterMin",
        "ResourceScatterMax",
    ],
)
def test_scatters_of_every_shape(stock, op, dtype):
    initial = numbered((4, 2), dtype) - 3
    for indices, updates in [
        (np.int32([[3, 0], [1, 3]]), numbered((2, 2, 2), dtype)),
        (i64(2, 2, 0), dtype(2)),
        (np.int32(1), numbered((2,), dtype)),
        (i32(), numbered((0, 2), dtype)),
    ]:
        stock.check(after_update, initial, op, {"indices": indices, "updates": updates})


@pytest.mark.parametrize("dtype", WIDTHS)
def test_overwriting_updates(stock, dtype):
    initial, rows = numbered((4, 2), dtype), np.flip(numbered((5, 2), dtype))[:2]
    for op in ("Assign", "AssignVariableOp"):
        stock.check(after_update, initial, op, {"value": np.flip(initial)})
    for op in ("ScatterUpdate", "ResourceScatterUpdate"):
        stock.check(after_update, initial, op, {"indices": i32(3, 1), "updates": rows})
    for op in ("StridedSliceAssign", "ResourceStridedSliceAssign"):
        bounds = {"begin": i32(3), "end": i32(0), "strides": i32(-2)}
        stock.check(after_update, initial, op, {"value": rows, **bounds})
    for op in ("ScatterNdUpdate", "ResourceScatterNdUpdate"):
        cells = {"indices": np.int64([[3, 1], [0, 0]]), "updates": rows[0]}
        stock.check(after_update, initial, op, cells)


def test_resource_gather_and_shape(session):
    value = numbered((3, 4, 2))
    variable = tf.Variable(value, use_resource=True)
    session.run(variable.initializer)
    session.run(raw.DisableCopyOnRead(resource=variable.handle))

    def gather(indices, **options):
        read = raw.ResourceGather(
            resource=variable.handle, indices=indices, dtype="float32", **options
        )
        return session.run(read)

    np.testing.assert_array_equal(gather([[2, 0]]), value[[[2, 0]]])
    np.testing.assert_array_equal(gather([3, 0, 1], batch_dims=1), value[[0, 1, 2], [3, 0, 1]])
    assert session.run(raw.VariableShape(input=variable.handle)).tolist() == [3, 4, 2]
    with pytest.raises(errors.InvalidArgumentError, match=r"indices\[0,1\] = 3 is not in \[0, 3\)"):
        gather([[0, 3]])


def test_a_read_of_a_ref_variable_sees_a_later_update(session):
    variable = tf.Variable([1.0, 1.0, 1.0])
    read = tf.identity(variable)
    with tf.control_dependencies([read]):
        update = variable.assign_add([1.0, 1.0, 1.0])
    with tf.control_dependencies([update]):
        used = read * 10
    session.run(variable.initializer)
    assert session.run(used).tolist() == [20, 20, 20]


def test_a_read_of_a_resource_variable_keeps_its_value(session):
    variable = tf.Variable([1.0, 1.0, 1.0], use_resource=True)
    read = raw.ReadVariableOp(resource=variable.handle, dtype=tf.float32)
    with tf.control_dependencies([read]):
        update = raw.ResourceScatterAdd(resource=variable.handle, indices=[0], updates=1.0)
    with tf.control_dependencies([update]):
        used = read * 10
    session.run(variable.initializer)
    assert session.run(used).tolist() == [10, 10, 10]
    assert session.run(variable).tolist() == [2, 1, 1]


@both_kinds
def test_use_before_initialisation(session, use_resource):
    variable = tf.Variable(1.0, name="weight", use_resource=use_resource)
    if use_resource:
        is_set = raw.VarIsInitializedOp(resource=variable.handle)
    else:
        is_set = raw.IsVariableInitialized(ref=variable)
    assert not session.run(is_set)
    text = "uninitialized" if use_resource else "Attempting to use uninitialized value weight"
    with pytest.raises(errors.FailedPreconditionError, match=text):
        session.run(variable)
    with pytest.raises(errors.NotFoundError if use_resource else errors.FailedPreconditionError):
        session.run(variable.assign_add(1.0))
    session.run(variable.initializer)
    assert session.run(is_set)


def test_validate_shape_guards_even_the_first_assign(session):
    variable, value = raw.VariableV2(shape=[2], dtype=tf.int32), tf.placeholder(tf.int32)
    checked = raw.Assign(ref=variable, value=value)
    for _ in ("uninitialised", "initialised"):
        with pytest.raises(errors.InvalidArgumentError, match=r"\[2\].*\[3\]"):
            session.run(checked, {value: [1, 2, 3]})
        assert session.run(checked, {value: [1, 2]}).tolist() == [1, 2]
    with pytest.raises(errors.InvalidArgumentError):
        session.run(raw.AssignAdd(ref=variable, value=value), {value: 1})
    assert session.run(raw.Assign(ref=variable, value=value, validate_shape=False), {value: 7}) == 7


def test_the_first_variable_op_takes_a_scalar_shape_as_unknown(session):
    variable = raw.Variable(shape=[], dtype=tf.int32)
    assert session.run(raw.Assign(ref=variable, value=[1, 2], validate_shape=False)).tolist() == [
        1,
        2,
    ]


def test_a_resource_variable_takes_another_shape(session):
    variable, value = tf.Variable([1, 2], use_resource=True), tf.placeholder(tf.int32)
    session.run(variable.initializer)
    session.run(raw.AssignVariableOp(resource=variable.handle, value=value), {value: [1, 2, 3]})
    assert session.run(raw.VariableShape(input=variable.handle)).tolist() == [3]


@both_kinds
def test_rows_before_a_bad_index_stay_updated(session, use_resource):
    variable = tf.Variable([0, 0, 0], use_resource=use_resource)
    session.run(variable.initializer)
    with pytest.raises(errors.InvalidArgumentError, match=r"indices\[1\] = 3 is not in \[0, 3\)"):
        session.run(tf.scatter_add(variable, [0, 3, 2], [5, 5, 5]))
    assert session.run(variable).tolist() == [5, 0, 0]


def test_bad_scatters_change_nothing(session):
    variable, updates = tf.Variable([[4, 4], [4, 4]]), tf.placeholder(tf.int32)
    session.run(variable.initializer)
    for update, value in [
        (raw.ScatterAdd(ref=variable, indices=[0], updates=updates), [1, 2]),
        (raw.ScatterDiv(ref=variable, indices=[0], updates=updates), [[2, 0]]),
        (raw.ScatterNdAdd(ref=variable, indices=[[0, 2]], updates=updates), [1]),
        (
            raw.StridedSliceAssign(ref=variable, begin=[0], end=[1], strides=[1], value=updates),
            [1] * 3,
        ),
    ]:
        with pytest.raises(errors.InvalidArgumentError):
            session.run(update, {updates: value})
    assert session.run(variable).tolist() == [[4, 4], [4, 4]]


@both_kinds
def test_updates_leave_fed_and_fetched_arrays_alone(session, use_resource):
    fed, value = np.zeros(1000, np.float32), tf.placeholder(tf.float32, [1000])
    variable = tf.Variable(value, use_resource=use_resource)
    session.run(variable.initializer, {value: fed})
    fetched = session.run(variable)
    session.run(tf.scatter_add(variable, [0], [1.0]))
    session.run(variable.assign_add(variable))
    assert not fed.any() and not fetched.any()
    assert session.run(variable)[0] == 2


@both_kinds
def test_concurrent_updates_lose_nothing(session, use_resource):
    variable = tf.Variable(tf.zeros([50_000]), use_resource=use_resource)
    updates = [variable.assign_add(tf.ones([50_000])).op, tf.scatter_add(variable, [7, 7], 1.0).op]
    session.run(variable.initializer)
    for step in [start(session, updates) for _ in range(40)]:
        step.result()
    assert session.run(variable)[6:9].tolist() == [40, 120, 40]


@both_kinds
def test_count_up_to(session, use_resource):
    variable = tf.Variable(np.int64(1), use_resource=use_resource)
    if use_resource:
        count = raw.ResourceCountUpTo(resource=variable.handle, limit=3, T=tf.int64)
    else:
        count = raw.CountUpTo(ref=variable, limit=3)
    session.run(variable.initializer)
    assert [session.run(count), session.run(count)] == [1, 2]
    with pytest.raises(errors.OutOfRangeError, match="Reached limit of 3"):
        session.run(count)
    assert session.run(variable) == 3


def test_destroying_a_variable(session):
    variable = tf.Variable(1, use_resource=True)
    session.run(variable.initializer)
    session.run(raw.DestroyResourceOp(resource=variable.handle))
    assert not session.run(raw.VarIsInitializedOp(resource=variable.handle))
    session.run(raw.DestroyResourceOp(resource=variable.handle))
    with pytest.raises(errors.NotFoundError):
        session.run(raw.DestroyResourceOp(resource=variable.handle, ignore_lookup_error=False))
    session.run(variable.initializer)
    assert session.run(variable) == 1


def in_new_session(target, fetch, config=None):
    with tf.Graph().as_default(), tf.Session(target, config=config) as session:
        return session.run(fetch())


def shared(value, use_resource=False, container=""):
    with tf.container(container):
        return tf.Variable(value, name="shared", use_resource=use_resource)


def is_set(**options):
    return tf.is_variable_initialized(shared(0, **options))


@both_kinds
def test_a_variable_outlives_its_session_and_keeps_its_type(target, use_resource):
    in_new_session(target, lambda: shared([1, 2], use_resource).initializer)
    assert in_new_session(target, lambda: shared([0, 0], use_resource)).tolist() == [1, 2]
    assert not in_new_session(target, lambda: is_set(use_resource=not use_resource))
    with pytest.raises(errors.InvalidArgumentError if use_resource else errors.InternalError):
        in_new_session(target, lambda: shared([0.0, 0.0], use_resource))


def test_a_read_does_not_check_the_declared_shape(target):
    in_new_session(target, lambda: shared([1, 2]).initializer)
    assert in_new_session(target, lambda: shared([0, 0, 0])).tolist() == [1, 2]


def test_handles_without_a_shared_name_are_one_variable(session):
    first, second = (raw.VarHandleOp(dtype=tf.int32, shape=[]) for _ in range(2))
    session.run(raw.AssignVariableOp(resource=first, value=5))
    assert session.run(raw.ReadVariableOp(resource=second, dtype=tf.int32)) == 5


@both_kinds
def test_reset_clears_the_default_container_or_those_listed(target, use_resource):
    for container in ("", "other"):
        in_new_session(target, lambda c=container: shared(1, use_resource, c).initializer)

    def states():
        return [
            in_new_session(target, lambda c=c: is_set(use_resource=use_resource, container=c))
            for c in ("", "ps", "other")
        ]

    assert states() == [True, True, True], "the default container is named after the job"
    tf.Session.reset(target)
    assert states() == [False, False, True]
    tf.Session.reset(target, ["other"])
    assert states() == [False, False, False]


@both_kinds
def test_an_open_session_sees_a_reset(use_resource):
    servers, [ps] = tf.test.create_local_cluster(num_workers=1, num_ps=1)
    with tf.device("/job:ps"):
        variable = shared(3, use_resource)
    with tf.Session(servers[0].target) as session:
        session.run(variable.initializer)
        assert session.run(variable) == 3
        tf.Session.reset(ps.target)
        with pytest.raises(errors.FailedPreconditionError):
            session.run(variable)
        session.run(variable.initializer)
        assert session.run(variable) == 3


def test_an_isolated_session_sees_nothing_of_the_others(target):
    in_new_session(target, lambda: shared(1).initializer)
    assert not in_new_session(target, is_set, tf.ConfigProto(isolate_session_state=True))
    assert in_new_session(target, is_set)


@both_kinds
def test_a_container_name_must_not_start_with_an_underscore(target, use_resource):
    with pytest.raises(errors.InvalidArgumentError, match="_x"):
        in_new_session(target, lambda: shared(1, use_resource, "_x").initializer)


def test_a_queue_is_shared_only_by_its_shared_name(target):
    def queue(shared_name, capacity=3, dtype=tf.int32, shapes=((),)):
        return tf.FIFOQueue(capacity, [dtype], shapes=shapes, shared_name=shared_name)

    for shared_name, size in [(None, 0), ("work", 1)]:
        in_new_session(target, lambda n=shared_name: queue(n).enqueue(1))
        assert in_new_session(target, lambda n=shared_name: queue(n).size()) == size
    for other in [{"capacity": 4}, {"dtype": tf.int64}, {"shapes": [[2]]}]:
        with pytest.raises(errors.InvalidArgumentError, match="Shared queue 'work'"):
            in_new_session(target, lambda o=other: queue("work", **o).size())
    tf.Session.reset(target)
    assert in_new_session(target, lambda: queue("work", capacity=4).size()) == 0
