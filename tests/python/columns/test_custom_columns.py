"""Columns that programs define, through the private modules of TensorFlow that they import."""

import subprocess
import sys

import numpy as np

from support.oracle import assert_same

PROGRAM = """
import collections
import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.feature_column import feature_column as old
from tensorflow.python.feature_column import feature_column_lib as lib
from tensorflow.python.feature_column import feature_column_v2 as new
from tensorflow.python.feature_column import sequence_feature_column

fc = tf.feature_column


class Scaled(old._DenseColumn, collections.namedtuple("Scaled", "key")):
    name = property(lambda self: self.key + "_scaled")
    _parse_example_spec = property(lambda self: {self.key: tf.FixedLenFeature([1], tf.float32)})
    _variable_shape = tf.TensorShape([1])

    def _transform_feature(self, inputs):
        return inputs.get(self.key) + 1

    def _get_dense_tensor(self, inputs, weight_collections=None, trainable=None):
        scale = tf.get_variable(
            "scale", initializer=3.0, collections=weight_collections, trainable=trainable)
        return inputs.get(self) * scale


class Parity(old._CategoricalColumn, collections.namedtuple("Parity", "source")):
    name = property(lambda self: self.source.name + "_parity")
    _parse_example_spec = property(lambda self: self.source._parse_example_spec)
    _num_buckets = 2

    def _transform_feature(self, inputs):
        ids = self.source._get_sparse_tensors(inputs).id_tensor
        return tf.SparseTensor(ids.indices, ids.values % 2, ids.dense_shape)

    def _get_sparse_tensors(self, inputs, weight_collections=None, trainable=None):
        return old._CategoricalColumn.IdWeightPair(inputs.get(self), None)


class Shifted(new.DenseColumn, old._DenseColumn, collections.namedtuple("Shifted", "key")):
    name = property(lambda self: self.key + "_shifted")
    parents = property(lambda self: [self.key])
    parse_example_spec = _parse_example_spec = {}
    variable_shape = tf.TensorShape([1])
    _variable_shape = variable_shape
    _is_v2_column = True

    def create_state(self, state_manager):
        ones = tf.ones_initializer()
        state_manager.create_variable(self, "shift", [], tf.float32, initializer=ones)

    def transform_feature(self, transformation_cache, state_manager):
        return transformation_cache.get(self.key, state_manager)

    def get_dense_tensor(self, transformation_cache, state_manager, training=None):
        shift = state_manager.get_variable(self, "shift")
        return transformation_cache.get(self, state_manager) + shift * (2.0 if training else 1.0)


class Negated(new.EmbeddingColumn):
    def _get_dense_tensor_internal_helper(self, sparse_tensors, embedding_weights):
        return -super()._get_dense_tensor_internal_helper(sparse_tensors, embedding_weights)


features = {"x": tf.constant([1.0, 2.0]), "item": tf.constant([[3, 2], [1, -1]])}
item, table = fc.categorical_column_with_identity("item", 4), tf.constant_initializer([1, 2, 4, 8])
embedded = fc.embedding_column(item, 1, initializer=table)
bands = fc.bucketized_column(fc.numeric_column("x"), [1.5])
crossed = fc.crossed_column([Parity(item), bands], 5)
layer = tf.keras.layers.DenseFeatures([Shifted("x"), Negated(*embedded)], name="d")
reused = old.InputLayer([embedded])
cache = new.FeatureTransformationCache(features)
outputs = [
    fc.input_layer(features, [Scaled("x"), Negated(*embedded), fc.indicator_column(Parity(item))]),
    fc.linear_model(features, [Scaled("x"), Parity(item), crossed]),
    layer(features, training=True),
    reused(features) + reused(features),
    embedded._get_dense_tensor(old._LazyBuilder(features)),
    list(bands.get_sparse_tensors(cache, None).id_tensor.values for _ in range(2)),
    cache.get(fc.indicator_column(item), None),
    old._transform_features(features, [bands])[bands],
    sequence_feature_column.concatenate_context_input(tf.eye(2), tf.ones([2, 3, 1])),
]
assert isinstance(embedded, (old._EmbeddingColumn, lib.EmbeddingColumn))
assert isinstance(embedded, old._DenseColumn) and isinstance(item, lib.CategoricalColumn)
assert new.is_feature_column_v2([embedded]) and not new.is_feature_column_v2([Scaled("x")])
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    result = [
        session.run(outputs),
        [v.op.name for v in tf.global_variables() + tf.model_variables() + reused.variables],
        sorted(fc.make_parse_example_spec([Scaled("x"), Parity(item)])),
    ]
"""


def on_stock(tf, program):
    names = {}
    exec(program, names)
    return names["result"]


def test_a_programs_own_columns_work_as_in_stock(stock_2_15, tmp_path):
    saving = "\nnp.save('result', np.array(result, object))"
    (tmp_path / "program.py").write_text(PROGRAM + saving)
    command = [sys.executable, "-m", "shoal", "run", "program.py"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=120)
    ours = np.load(tmp_path / "result.npy", allow_pickle=True).tolist()
    assert_same(ours, stock_2_15.run(on_stock, PROGRAM))
