"""What programs import from tensorflow.python and tf.contrib.framework, against TensorFlow."""

import importlib
import logging
import pickle
import subprocess
import sys

import pytest

import shoal.v1 as tf
from shoal import _alias_paths
from support import oracle


def on_aliases(function):
    """What `function` gives under `shoal run`, where its imports from tensorflow are Shoal's."""
    program = f"import pickle, sys, tensorflow as tf\n{oracle._source(function)}\n"
    program += f"pickle.dump({function.__name__}(tf), sys.stdout.buffer)"
    command = [sys.executable, "-m", "shoal", "run", "-c", program]
    done = subprocess.run(command, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()
    return pickle.loads(done.stdout)


def use_internals(tf):
    import tempfile

    from tensorflow.python.eager import context
    from tensorflow.python.framework import ops, smart_cond, tensor_shape
    from tensorflow.python.layers import utils
    from tensorflow.python.lib.io import file_io
    from tensorflow.python.ops import gen_array_ops, gen_math_ops, gen_nn_ops
    from tensorflow.python.ops.losses import losses
    from tensorflow.python.saved_model import signature_constants, tag_constants, utils_impl
    from tensorflow.python.training import slot_creator, training_ops
    from tensorflow.python.util import deprecation, dispatch, nest
    from tensorflow.python.util.tf_export import tf_export

    @tf_export(v1=["copied.double"])
    @dispatch.add_dispatch_support
    @deprecation.deprecated_args(None, "Use x", "y")
    def double(x=None, y=None):
        return 2 * deprecation.deprecated_argument_lookup("x", x, "y", y)

    x, flag = tf.constant([[1.0, 2.0], [4.0, 3.0]]), tf.placeholder_with_default(False, [])
    weight = tf.Variable(x, name="weight")
    slots = [slot_creator.create_zeros_slot(weight, "a"), slot_creator.create_slot(weight, x, "b")]
    tensors = [
        gen_math_ops.mat_mul(x, x, True),
        gen_math_ops._sum(x, [1], keep_dims=True),
        gen_array_ops.split(1, x, 2),
        list(gen_nn_ops.top_kv2(x, 1)),
        training_ops.apply_gradient_descent(weight, 0.5, x, use_locking=True),
        losses.mean_squared_error(x, 2 * x, reduction=losses.Reduction.SUM),
        smart_cond.smart_cond(flag, lambda: x, lambda: -x),
        utils.smart_cond(True, lambda: x, lambda: 1 / 0),
        ops.convert_n_to_tensor([1, 2], tf.int64),
        slots,
    ]
    deep = {"b": [1, [2, 3]], "a": (4, 5)}
    with tempfile.TemporaryDirectory() as folder, tf.Session() as session:
        file_io.write_string_to_file(folder + "/a", "one")
        file_io.atomic_write_string_to_file(
            folder + "/b", file_io.read_file_to_string(folder + "/a")
        )
        session.run(tf.global_variables_initializer())
        return [
            session.run(tensors),
            [(slot.name, slot.trainable) for slot in slots],
            [file_io.read_file_to_string(folder + "/b", True), file_io.file_exists(folder + "/c")],
            [double(1), double(y=2), double.__name__],
            [context.executing_eagerly(), tensor_shape.unknown_shape(ndims=2).ndims],
            [smart_cond.smart_constant_value(p) is None for p in (flag, tf.constant(True), 0)],
            [tag_constants.EVAL, signature_constants.PREDICT_METHOD_NAME],
            utils_impl.build_tensor_info(weight).name,
            nest.flatten_up_to({"a": 0, "b": [0, 0]}, deep),
            nest.map_structure_up_to({"a": 0, "b": 0}, len, deep),
            nest.flatten_with_joined_string_paths(deep),
        ]


def test_internal_modules_do_what_tensorflows_do(stock_2_15):
    oracle.assert_same(on_aliases(use_internals), stock_2_15.run(use_internals))


def test_every_path_leads_to_modules():
    sources = {source for sources in _alias_paths.PATHS.values() for source in sources}
    assert all(importlib.import_module(source) for source in sources)


def test_a_deprecation_is_logged_once_and_only_when_it_applies(caplog, monkeypatch):
    monkeypatch.setattr(tf.get_logger(), "propagate", True)
    framework = tf.contrib.framework

    @framework.deprecated("2020-01-01", "Use New")
    class Old:
        @framework.deprecated_arg_values(None, "Use 'sum'", mode="add")
        @framework.deprecated_args(None, "Drop it", ("size", None))
        def run(self, mode="sum", size=None):
            return mode

    with caplog.at_level(logging.WARNING):
        assert [Old().run("sum", None), Old().run("add"), Old().run(size=1)] == [
            "sum",
            "add",
            "sum",
        ]
    assert [message.partition(" ")[0] for message in caplog.messages] == [
        "Old",
        "run(mode='add')",
        "run(size=)",
    ]


def test_variables_are_picked_and_restored_by_name(tmp_path):
    framework = tf.contrib.framework
    made = {name: tf.Variable(1.0, name=name) for name in ("w", "a/w", "a/bw", "b/w")}

    def names(variables):
        return [variable.op.name for variable in variables]

    assert names(framework.get_variables("a")) == ["a/w", "a/bw"]
    assert names(framework.get_variables_by_suffix("bw")) == ["a/bw"]
    assert names(framework.get_variables_by_name("w")) == ["w", "a/w", "b/w"]
    assert names(framework.get_variables_to_restore(["a", "b"], ["a/b"])) == ["a/w", "b/w"]
    assert names(framework.filter_variables(made.values(), ["/"], ["^b"])) == ["a/w", "a/bw"]
    with tf.Session() as session:
        session.run([made["w"].assign(5), made["a/w"].initializer])
        path = tf.train.Saver([made["w"]]).save(session, tmp_path / "model")
        session.run(made["w"].initializer)
        framework.assign_from_checkpoint_fn(path, list(made.values()), True)(session)
        assert session.run([made["w"], made["a/w"]]) == [5, 1]


@pytest.mark.parametrize(
    "name",
    [
        "distribute.MirroredStrategy",
        "distribute.experimental.ParameterServerStrategy",
        "contrib.distribute.CollectiveAllReduceStrategy",
    ],
)
def test_a_strategy_is_refused_by_name(name):
    with pytest.raises(NotImplementedError, match=name.rpartition(".")[2]):
        eval(f"tf.{name}(num_gpus=2)")


def old_partitions(tf):
    values = tf.reshape(tf.range(10.0), [5, 2])
    made = [tf.create_partitioned_variables([5, 2], [2, 1], values) for _ in range(2)]
    with tf.variable_scope("outer"):
        ones = tf.ones_initializer()
        made.append(
            tf.create_partitioned_variables([5, 2], [1, 2], ones, tf.int32, False, name="a")
        )
        made.append(
            tf.create_partitioned_variables([5, 2], [1, 2], ones, tf.int32, name="a", reuse=True)
        )
    made.append(tf.create_partitioned_variables([3], [1], ones, name="b"))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        facts = [[(v.name, v._save_slice_info.spec, v.trainable) for v in parts] for parts in made]
        return facts, session.run(made)


def test_create_partitioned_variables(stock):
    stock.check(old_partitions)


def cut_badly(tf, slicing):
    tf.create_partitioned_variables([5, 2], slicing, tf.zeros_initializer())


@pytest.mark.parametrize("slicing", [[2, 2], [2], [6, 1]])
def test_create_partitioned_variables_checks_the_slicing(stock, slicing):
    stock.check_fails(cut_badly, slicing)
