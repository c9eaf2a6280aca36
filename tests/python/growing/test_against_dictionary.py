"""A table agrees with a dictionary through updates, eviction, saves, deltas and resharding."""

import copy
import dataclasses

import numpy as np
import pytest

import shoal.v1 as tf
from shoal import _core
from support.growing import GREATEST, LEAST, ODD_KEYS, Counting

UNADMITTED = 0.25


@dataclasses.dataclass
class Entry:
    count: int = 0
    version: int = -1
    # None while the key waits for admission.
    value: float | None = None
    momentum: float = 0


@dataclasses.dataclass
class Dictionary:
    min_count: int
    steps_to_live: int
    step: int = 0
    entries: dict = dataclasses.field(default_factory=dict)

    def update(self, keys):
        for key, count in zip(*np.unique(keys, return_counts=True), strict=True):
            entry = self.entries.setdefault(int(key), Entry())
            entry.count, entry.version = entry.count + int(count), self.step
            if entry.count >= self.min_count:
                entry.momentum += int(count)
                entry.value = (entry.value or 0) - entry.momentum
        self.step += 1

    def evict(self):
        if self.steps_to_live:
            oldest = self.step - self.steps_to_live
            self.entries = {k: x for k, x in self.entries.items() if x.version >= oldest}

    def state(self):
        rows = {key: x for key, x in self.entries.items() if x.value is not None}
        return (
            self.step,
            {key: (x.value,) * 2 for key, x in rows.items()},
            {key: (x.momentum,) * 2 for key, x in rows.items()},
            {key: (x.version, x.count) for key, x in rows.items()},
        )


class Subject:
    def __init__(self, shards, dictionary):
        with tf.Graph().as_default():
            self.model = Counting(
                shards=shards,
                filter_option=tf.CounterFilter(dictionary.min_count),
                evict_option=tf.GlobalStepEvict(dictionary.steps_to_live),
                init_option=tf.InitializerOption(default_value_no_permission=UNADMITTED),
            )
            self.saver = tf.train.Saver(max_to_keep=0, incremental_save_restore=True)
            self.evict = self.model.table.evict()
            self.counts = self.model.table.get_frequency(self.model.keys)
            self.session = tf.Session()
            self.session.run(tf.global_variables_initializer())
        self.has_chain = False

    def assert_is(self, dictionary, keys):
        assert self.model.state(self.session) == dictionary.state()
        entries = [dictionary.entries.get(key, Entry()) for key in keys.tolist()]
        absent = UNADMITTED if dictionary.min_count else 0
        rows, counts = self.session.run([self.model.rows, self.counts], {self.model.keys: keys})
        assert rows[:, 0].tolist() == [absent if x.value is None else x.value for x in entries]
        assert counts.tolist() == [x.count for x in entries]


@pytest.mark.parametrize("seed", range(12))
def test_a_table_agrees_with_a_dictionary(seed, tmp_path):
    random = np.random.default_rng(seed)
    keys = np.concatenate(
        [ODD_KEYS, random.integers(LEAST, GREATEST, 150), np.arange(-60, 60) * 250]
    )
    dictionary = Dictionary(min_count=seed % 3, steps_to_live=seed % 2 * 4)
    subject, saved = Subject(seed % 4, dictionary), {}
    actions = ["update"] * 8 + ["evict", "save", "delta", "delta", "delta", "restore", "merge"]
    for turn, action in enumerate(random.choice(actions, 70)):
        if action == "update":
            # Each shard learns the step from its own updates, so every batch reaches all of them.
            batch = [*random.choice(keys, random.integers(60)), *range(7)]
            subject.model.update(subject.session, batch)
            dictionary.update(batch)
        elif action == "evict":
            subject.session.run(subject.evict)
            dictionary.evict()
        elif action == "save" or (action == "delta" and not subject.has_chain):
            prefix = subject.saver.save(subject.session, tmp_path / "model", turn)
            dictionary.evict()
            saved[prefix], subject.has_chain = copy.deepcopy(dictionary), True
        elif action == "delta":
            saved[subject.saver.incremental_save(subject.session)] = copy.deepcopy(dictionary)
        elif saved and action == "merge":
            source, merged = str(random.choice(list(saved))), str(tmp_path / f"merged-{turn}")
            _core.merge_deltas(source, merged)
            saved[merged] = saved[source]
        elif saved:
            prefix = str(random.choice(list(saved)))
            if random.random() < 0.7:
                subject = Subject(int(random.choice([0, 1, 2, 3, 5, 7])), dictionary)
            subject.saver.restore(subject.session, prefix)
            if prefix == tf.train.latest_checkpoint(tmp_path):
                prefix = _core.with_latest_delta(prefix)
            dictionary = copy.deepcopy(saved[prefix])
        subject.assert_is(dictionary, keys)
