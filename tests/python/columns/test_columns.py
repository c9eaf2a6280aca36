"""Feature columns against TensorFlow 2.15: values, gradients, variables and errors."""

import numpy as np
import pytest

import shoal.v1 as tf
from support.columns import observe, sparse_rows
from support.oracle import assert_same

TOLERANCE = {"rtol": 1e-4, "atol": 1e-5}
FEATURES = {
    "a?": np.int64([[1, 2], [-1, 0], [-1, -1]]),
    "b": sparse_rows([[0, 0], [], [2]], np.int64),
    "w": sparse_rows([[0.5, -2], [], [3]], np.float32),
    "x": np.float32([0.5, 2, -1]),
    "s?": np.array([b"red", b"", b"pink"], object),
}
ARGUMENTS = """
numeric('a', 2, [1, 2.5]), numeric('a', [2, 2], 1), numeric('a', 2, np.array([1, 2]), tf.int64)
numeric('a', [])._replace(key='b')._asdict(), sorted([numeric('b'), numeric('a')])
words('a', [1, 2]), words('a', {'x': 1}.keys(), num_oov_buckets=2), hashed('a', 3, tf.int32)
buckets(numeric('a', 2), [1, 2]), steps('a', 3, 1), fc.sequence_numeric_column('a', 2, 1)
weighted(ids('a', 3), 'w'), indicator(cross(['a', cross(['c', ids('b', 2)], 4, 5)], 3)).name
buckets(numeric('a', 2), [1, 2]).num_buckets, indicator(ids('a', 3)).variable_shape.as_list()
[c.parents for c in (numeric('a'), buckets(numeric('a'), [1]), weighted(ids('a', 3), 'w'))]
embedding(ids('a', 3), 4).initializer.stddev, embedding(steps('a', 3), 4).name
shared([ids('b', 3), weighted(ids('a', 3), 'w'), steps('c', 3)], 2)[1][4:]
fc.make_parse_example_spec([cross(['c', words('d', [1])], 4), buckets(numeric('e', 2, 3), [1])])
fc.make_parse_example_spec([embedding(weighted(hashed('a', 3), 'w'), 2), indicator(steps('b', 2))])
"""
# A paragraph is a case.
MODELS = """
deep(F, numeric('x')), deep(F, iter([numeric('a', 2, normalizer_fn=lambda x: x - x[0, 0])]))

deep(F, [embedding(a, 2)], ['mine'], False), wide(F, [a], 2, 'sum', ['mine'], False)

[deep(F, [embedding(a, 1, trainable=False)]) for _ in range(2)]

[wide(F, [a, numeric('x')]) for _ in range(2)]

[scoped(lambda: [deep(F, embedding(a, 1)), wide(F, b)], 's', reuse=r) for r in (None, True)]

scoped(lambda: None, 'a')
wide({'a': F['a'], 'q/b': F['b']}, [a, ids('q/b', 3)])

scoped(lambda: wide(F, [embedding(a, 2), buckets(numeric('x'), [1])]), 's', partitioner=halves)

model = lambda: [wide(F, a), deep(F, embedding(b, 1)), tf.losses.get_regularization_loss()]
scoped(model, 's', use_resource=True, regularizer=tf.nn.l2_loss, dtype=tf.float64)

listed(wide, F, [embedding(a, 2), numeric('x'), *shared([b, a], 2)])

[listed(deep, F, [c]) for c in shared([b, a], 2, shared_embedding_collection_name='both')]

scoped(lambda: deep(F, shared([b, a], 2)), 's', partitioner=halves)

parts = {}
deep(F, [numeric('x'), indicator(b)], cols_to_output_tensors=parts), list(parts.values())

[wide(F, weighted(b, 'w'), 1, combiner) for combiner in ('sum', 'mean', 'sqrtn')]

deep({'a': [[1, 7], [-2, 1]]}, [indicator(a), embedding(ids('a', 3, 2), 2, None)])

deep({'a': [[[1, 2]]]}, embedding(a, 2)), wide({'a': [[[1], [2]]]}, a, 1, 'mean')

wide({'a': [[[1, 2], [3, 4]]]}, numeric('a', [2, 2]), 3), wide(F, steps('b', 3))

deep({'a': [[1, -1], [0, 2]], 'w': [[5, 0], [1, -2]]}, indicator(weighted(a, 'w', tf.int32)))

deep({'a': tf.SparseTensorValue([[1]], ['x'], [3])}, indicator(words('a', ['x'])))

deep(F, embedding(weighted(b, 'w'), 2, use_safe_embedding_lookup=False))

layer = Dense([embedding(a, 2), numeric('x'), indicator(b)], name='d')
layer(F), layer(F), tf.constant([v.name for v in layer.trainable_weights])

scoped(lambda: Dense(embedding(a, 1), False, 'd', halves)(F), 's')

w = fc.sequence_numeric_column('w', 1, 9.0, normalizer_fn=lambda x: x * 2.0)
Sequence([embedding(steps('b', 3), 2), indicator(steps('b', 3)), w], name='q')(F)

forms = rows([[1.0, 2, 3, 4], [], [5]]), tf.SparseTensor([[0, 1, 1]], [2.0], [2, 3, 2])
[Sequence([fc.sequence_numeric_column('v', 2)])({'v': v}) for v in forms]

Sequence([indicator(steps('a', 3))])({'a': [[[1, 1], [2, -1], [-1, -1]]]})

hashes = fc.sequence_categorical_column_with_hash_bucket('s', 5)
known = fc.sequence_categorical_column_with_vocabulary_list('s', ['red'])
Sequence([indicator(hashes), embedding(known, 2)], name='q')(F)
"""
# Each names the feature `zone`, as its message must.
MISTAKES = """
numeric('zone', 2, [1.5, 2], tf.int64)
numeric('zone', 2, [1])
numeric('zone', 2, 'x')
numeric('zone', 0)
numeric('zone', [1.5])
numeric(('zone',))
numeric('zone', dtype=tf.string)
numeric('zone', normalizer_fn=1)
buckets(numeric('zone', [2, 2]), [1])
buckets(numeric('zone'), [1, 1])
buckets(numeric('zone'), [])
buckets(ids('zone', 3), [1])
hashed('zone', None)
hashed('zone', 3, tf.float32)
words('zone', ['x', 'x'])
words('zone', [])
words('zone', [1.5])
words('zone', ['x'], tf.int64)
words('zone', ['x'], default_value=0, num_oov_buckets=1)
words('zone', ['x'], num_oov_buckets=-1)
lines('zone', 'no/such/file')
lines('zone', '')
lines('zone', 'file', 0)
lines('zone', 'file', 2, 1, 0)
ids('zone', 0)
ids('zone', 3, 3)
embedding(ids('zone', 3), 0)
embedding(ids('zone', 3), 2, initializer=1)
embedding(ids('zone', 3), 2, ckpt_to_load_from='x')
indicator(numeric('zone'))
weighted(ids('a', 3), 'zone', tf.string)
cross(['zone'], 3)
cross(['zone', 'b'], 0)
cross(['a', hashed('zone', 3)], 3)
cross(['a', numeric('zone')], 3)
shared([ids('b', 3), ids('zone', 4)], 2)
shared([ids('b', 3), hashed('zone', 3)], 2)
fc.make_parse_example_spec([numeric('zone'), ids('zone', 3)])
fc.make_parse_example_spec([weighted(ids('zone', 3), 'zone')])
fc.make_parse_example_spec(['zone'])
deep(F, ['zone'])
deep(F, [numeric('zone'), numeric('zone')])
deep(F, [numeric('zone')])
deep({'zone': [1]}, [ids('zone', 3)])
deep({'zone': 1.0}, [numeric('zone')])
deep({'zone': tf.placeholder_with_default(1.0, None)}, [numeric('zone')])
deep({'zone': [[1.0, 2]]}, [numeric('zone')])
deep({'zone': tf.placeholder_with_default([[1.0, 2]], [None, None])}, [numeric('zone')])
deep({'zone': F['w']}, [numeric('zone')])
deep({'a': [1], 'zone': [1, 2]}, [numeric('a'), numeric('zone')])
wide({'a': [1], 'zone': [1, 2]}, [numeric('a'), ids('zone', 3)])
wide({'zone': [1.0]}, [ids('zone', 3)])
wide({'zone': [1]}, [hashed('zone', 3)])
wide({'zone': ['x']}, [words('zone', [1])])
wide({'zone': [3]}, [ids('zone', 3)])
wide({'a': [1], 'zone': [1]}, [weighted(ids('a', 3), 'zone')])
wide({**F, 'zone': F['w']}, [cross([weighted(ids('b', 3), 'zone'), 's'], 5)])
deep({'zone': F['b']}, [embedding(steps('zone', 3), 2)])
[deep({'zone': [1]}, shared([ids('zone', 3)], dimension)) for dimension in (1, 2)]
Dense([ids('zone', 3)])
Sequence([indicator(ids('zone', 3))])({'zone': F['b']})
Sequence([indicator(steps(key, 3)) for key in ('a', 'zone')])({**F, 'zone': F['b']})
"""


def each(text, separator="\n"):
    cases = text.strip().split(separator)
    return pytest.mark.parametrize("source", cases, ids=[case[:60] for case in cases])


@each(ARGUMENTS)
def test_a_column_holds_what_stocks_does(stock_2_15, source):
    stock_2_15.check(observe, source)


@each(MODELS, "\n\n")
def test_values_gradients_and_variables(stock_2_15, source):
    names = "a, b, halves = ids('a', 3), ids('b', 3), tf.fixed_size_partitioner(2)\n"
    stock_2_15.check(observe, names + source, FEATURES, **TOLERANCE)


@each(MISTAKES)
def test_a_mistake_is_refused_with_the_features_name(stock_2_15, source):
    traceback = stock_2_15.check_fails(observe, source, FEATURES)
    assert "zone" in traceback.rpartition("Error: ")[2]


@pytest.mark.parametrize("columns", ["[]", "{'x': numeric('x')}", "ids('a', 3), 1, 'median'"])
def test_other_mistakes(stock_2_15, columns):
    stock_2_15.check_fails(observe, f"wide(F, {columns})", FEATURES)


class RandomModel:
    """Random features, each with a random categorical column, and a model of them all."""

    def __init__(self, seed, vocabulary):
        self.random, self.vocabulary = np.random.default_rng(seed), vocabulary
        self.batch, self.features = self.choice(1, 2, 5), {}

    def choice(self, *options):
        return options[self.random.integers(len(options))]

    def add(self, value):
        key = f"{self.choice('f', 'F')}{len(self.features) * 4}"
        self.features[key + self.choice("", "?", "??")] = value
        return key

    def categories(self, values, dtype, missing):
        """A new feature's key, and the feature."""
        if self.choice(True, False):
            lists = [self.random.choice(values, self.choice(0, 1, 3)) for _ in range(self.batch)]
            lists[0] = values[:2]
            value = sparse_rows(lists, dtype)
        else:
            shape = self.choice([self.batch], [self.batch, 1], [self.batch, 3])
            value = self.random.choice(np.array([*values, missing], dtype), shape)
        return self.add(value), value

    def numeric(self):
        width = self.choice(1, 1, 3)
        shape = [self.batch] if width == 1 and self.choice(True, False) else [self.batch, width]
        key = self.add(self.random.integers(-2, 4, shape).astype(self.choice("float32", "int64")))
        return f"numeric('{key}', {width}, normalizer_fn={self.choice(None, 'lambda x: x * 2')})"

    def categorical(self, kinds=("hashed", "words", "lines", "ids", "buckets", "cross")):
        kind = self.choice(*kinds)
        if kind == "buckets":
            return f"buckets({self.numeric()}, [-1, 0.5, 2])"
        is_text = kind in ("lines", "cross") or (kind != "ids" and self.choice(True, False))
        values = np.array([b"de", b"fr", b"xx", b"us"], object) if is_text else np.arange(4)
        key, value = self.categories(values, values.dtype, b"" if is_text else -1)
        if kind == "cross":
            self.features[key] = self.features.pop(next(reversed(self.features)))
            keys = [repr(key), self.categorical(("words", "ids", "buckets"))][:: self.choice(1, -1)]
            return f"cross([{', '.join(keys)}], 7, {self.choice(None, 5)})"
        unknown = self.choice("", "num_oov_buckets=2", "default_value=1")
        column = {
            "hashed": f"hashed('{key}', 5, {'tf.string' if is_text else 'tf.int64'})",
            "words": f"words('{key}', {values[[3, 0, 1]].tolist()}, {unknown})",
            "lines": f"lines('{key}', {self.vocabulary!r}, {self.choice(None, 2)}, {unknown})",
            "ids": self.choice(f"ids('{key}', 4)", f"ids('{key}', 2, 1)"),
        }[kind]
        if not isinstance(value, tuple) or "hashed" not in kinds or self.choice(True, False):
            return column
        weights = self.random.uniform(-1, 2, value[1].shape).astype(np.float32)
        return f"weighted({column}, '{self.add((value[0], weights, value[2]))}')"

    def source(self):
        combiners, dense = ("'sum'", "'mean'", "'sqrtn'"), []
        for i in range(3):
            options = f"2, {self.choice(*combiners)}, max_norm={self.choice(None, 0.7)}"
            dense.append(self.choice(f"indicator(c[{i}])", *[f"embedding(c[{i}], {options})"] * 2))
        return f"""
c, x = [{", ".join(self.categorical() for _ in range(3))}], {self.numeric()}
both = lambda: [deep(F, [x, {", ".join(dense)}]), wide(F, [*c, x], 2, {self.choice(*combiners)})]
scoped(both, 's', partitioner={self.choice(None, None, "tf.fixed_size_partitioner(2)")})"""


@pytest.fixture(scope="module")
def shoal_server():
    server = tf.train.Server.create_local_server()
    yield server.target
    server.stop()


@pytest.mark.parametrize("seed", range(12))
def test_random_columns(stock_2_15, shoal_server, seed, tmp_path):
    """Some of the graphs that stock builds also run on a Shoal server."""
    (tmp_path / "words").write_text("us\nde\nfr\n")
    model = RandomModel(seed, str(tmp_path / "words"))
    source = model.source()
    print(source, model.features)
    ours = stock_2_15.check(observe, source, model.features, **TOLERANCE)
    if seed % 3 == 0:
        assert_same(
            stock_2_15.run(observe, source, model.features, shoal_server), ours, **TOLERANCE
        )
