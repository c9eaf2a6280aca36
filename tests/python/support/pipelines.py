"""Input pipelines as source text, which either engine can build and read."""

import random

import numpy as np


def read(tf, source, target="", limit=60):
    """Builds the dataset that `source` ends with. Gives its spec, and its elements or errors."""
    import collections

    names = {"tf": tf, "np": np, "D": tf.data.Dataset, "X": tf.data.experimental}
    names["Pair"] = collections.namedtuple("Pair", "left right")
    *setup, last = source.strip().splitlines()
    exec("\n".join(setup), names)
    dataset = eval(last, names)

    def plain(value):
        if isinstance(value, dict):
            return [type(value).__name__, [[key, plain(value[key])] for key in value]]
        if isinstance(value, tuple):
            return [type(value).__name__, [plain(member) for member in value]]
        if type(value).__name__ == "NoneTensorSpec":
            return None
        return [type(value).__name__, value.dtype.name, value.shape.rank and value.shape.as_list()]

    iterator = tf.data.make_initializable_iterator(dataset)
    element = iterator.get_next()
    leaves = [x for x in tf.nest.flatten(element) if x is not None]
    shapes = [str(x.shape.rank and x.shape.as_list()) for x in leaves]
    stream = []
    with tf.Session(target, config=tf.ConfigProto(operation_timeout_in_ms=60_000)) as session:
        session.run([tf.global_variables_initializer(), tf.tables_initializer()])
        session.run(iterator.initializer)
        while len(stream) < limit:
            try:
                stream.append(session.run(leaves))
            except tf.errors.OutOfRangeError:
                break
            except tf.errors.OpError as error:
                stream.append(type(error).__name__)
    return {"spec": repr(plain(dataset.element_spec)), "shapes": shapes, "stream": stream}


class RandomPipeline:
    """Its elements are dicts, in which "n" holds integers."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.rank, self.is_ragged, self.has_sparse, self.may_fail = 0, False, False, False
        self.lines = ["total = lambda e: tf.reduce_sum(e['n'])", f"d = {self._source()}"]
        for _ in range(self.random.randint(2, 6)):
            self.lines.append(f"d = {self.random.choice(self._stages())()}")
        self.source = "\n".join([*self.lines, "d"])

    def _number(self, low, high):
        return self.random.randint(low, high)

    def _calls(self):
        return self.random.choice(["None", "None", "2", "3", "X.AUTOTUNE"])

    def _source(self):
        count = self.random.choice([0, 1, 5, 12, 23])
        if self.random.random() < 0.5:
            return f"D.range({count}).map(lambda n: {{'n': n}})"
        values = [self._number(0, 30) for _ in range(count)]
        return f"D.from_tensor_slices({{'n': np.int64({values}), 'x': np.float32({values}) / 4}})"

    def _stages(self):
        stages = [self._map, self._map, self._select, self._expand, self._repeat, self._pass_on]
        stages += [self._fail] if self.random.random() < 0.4 else []
        if self.may_fail:
            # TensorFlow loses good elements around a failed one in the other stages.
            return [*stages[:3], self._ignore_errors, lambda: f"d.prefetch({self._number(1, 3)})"]
        stages += [self._cut, self._join, self._scan]
        if self.rank == 0 and not self.has_sparse:
            stages += [self._make_ragged, self._make_sparse]
        if self.rank < 2 and not (self.is_ragged and self.has_sparse):
            stages += [self._batch, self._batch]
        if self.rank > 0 and self.lines[-1].startswith(("d = d.batch", "d = d.padded")):
            stages += [self._unbatch]
        return stages

    def _with(self, key, value):
        return f"d.map(lambda e: {{**e, '{key}': {value}}}, {self._calls()})"

    def _map(self):
        k = self._number(2, 5)
        return self.random.choice(
            [
                self._with("n", f"e['n'] * {k} % 17"),
                self._with("n", f"e['n'] + total(e) % {k}"),
                self._with("s", "tf.as_string(e['n']) + '!'"),
                self._with("size", "tf.size(e['n']) + 0 * tf.cast(e['n'], tf.int32)"),
                self._with("n", f"tf.cond(total(e) > {k}, lambda: e['n'] // 2, lambda: -e['n'])"),
                self._with("n", f"tf.where(e['n'] > {k}, e['n'] - 1, e['n'] * e['n'])"),
            ]
        )

    def _fail(self):
        self.may_fail = True
        return self._with("n", f"e['n'] + 0 // (total(e) % {self._number(2, 5)})")

    def _ignore_errors(self):
        self.may_fail = False
        return "d.apply(X.ignore_errors())"

    def _select(self):
        return f"d.filter(lambda e: total(e) % {self._number(2, 4)} > 0)"

    def _cut(self):
        k = self._number(1, 4)
        return self.random.choice(
            [
                f"d.skip({self._number(-1, 6)})",
                f"d.take({self._number(-1, 9)})",
                f"d.shard({k}, {self._number(0, k - 1)})",
                f"d.take_while(lambda e: total(e) < {k * 9})",
            ]
        )

    def _expand(self):
        copies = f"lambda e: D.from_tensors(e).repeat(total(e) % {self._number(2, 4)})"
        cycle, block = self._number(2, 4), self._number(1, 3)
        return self.random.choice(
            [
                f"d.flat_map({copies})",
                f"d.interleave({copies}, {cycle + 1}, {block}, {self._calls()})",
                # With longer blocks, stock's order depends on a race.
                f"d.apply(X.parallel_interleave({copies}, {cycle}))",
            ]
        )

    def _repeat(self):
        return self.random.choice([f"d.repeat({self._number(0, 3)})", "d.repeat().take(30)"])

    def _pass_on(self):
        return self.random.choice(["d.cache()", "d.prefetch(2)", "d.prefetch(X.AUTOTUNE)"])

    def _join(self):
        return self.random.choice(
            [
                f"d.concatenate(d.skip({self._number(0, 3)}))",
                "D.zip((d, d.skip(1))).map(lambda e, f: {**e, 'n': e['n'] + total(f)})",
                "d.enumerate(3).map(lambda i, e: {**e, 'n': e['n'] + i})",
            ]
        )

    def _scan(self):
        return "d.scan(np.int64(0), lambda s, e: (s + total(e), {**e, 'n': (e['n'] + s) % 13}))"

    def _make_ragged(self):
        self.rank, self.is_ragged = 1, True
        return "d.map(lambda e: {'n': tf.range(e['n'] % 4) + e['n']})"

    def _make_sparse(self):
        self.has_sparse = True
        count = "e['n'] % 3"
        width = self.random.choice(["3", f"{count} + 1"])
        return self._with(
            "sparse",
            f"tf.SparseTensor(tf.range({count})[:, None], tf.fill([{count}], e['n']), [{width}])",
        )

    def _batch(self):
        size, drops = self._number(1, 5), self.random.random() < 0.3
        method = "padded_batch" if self.is_ragged else "batch"
        self.rank += 1
        self.is_ragged |= not drops
        return f"d.{method}({size}, drop_remainder={drops})"

    def _unbatch(self):
        self.rank -= 1
        self.is_ragged &= self.rank > 0
        # TensorFlow's unbatch crashes on rows that are empty.
        return "d.flat_map(D.from_tensor_slices)" if "padded" in self.lines[-1] else "d.unbatch()"
