"""`cache(filename)`, and the format of its file."""

import pathlib
import shutil

import pytest

import shoal.v1 as tf

FIXTURE = pathlib.Path(__file__).with_name("fixtures") / "version_1.shoal-cache"


def rows(count):
    def spell(n):
        return n, tf.as_string(n), tf.SparseTensor([[0]], [n], [2]), tf.range(n % 3)

    return tf.data.Dataset.range(count).map(spell)


def elements(dataset):
    element, found = tf.data.make_one_shot_iterator(dataset).get_next(), []
    with tf.Session() as session, pytest.raises(tf.errors.OutOfRangeError):
        for _ in range(10_000):
            found.append(repr(session.run(element)))
    return found


def test_only_a_whole_pass_is_kept_and_later_programs_read_it(tmp_path):
    prefix = str(tmp_path / "rows")
    assert elements(rows(9).cache(prefix).take(2)) == elements(rows(2))
    assert not list(tmp_path.glob("*.shoal-cache"))
    assert elements(rows(5).cache(prefix).repeat(2)) == elements(rows(5)) * 2
    assert elements(rows(9).cache(prefix)) == elements(rows(5))


def test_a_cache_of_many_blocks(tmp_path):
    cached = tf.data.Dataset.range(400_000).cache(str(tmp_path / "rows"))
    sums = elements(cached.batch(100_000).map(tf.reduce_sum).repeat(2))
    assert sums == elements(tf.data.Dataset.range(400_000).batch(100_000).map(tf.reduce_sum)) * 2


def test_the_first_version_of_the_format_is_read(tmp_path):
    shutil.copy(FIXTURE, tmp_path)
    assert elements(rows(1).cache(str(tmp_path / FIXTURE.stem))) == elements(rows(20))


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-12],
        lambda data: data[:60],
        lambda data: data.replace(b"17", b"71"),
        lambda _: b"",
    ],
)
def test_a_damaged_cache_is_named(damage, tmp_path):
    (tmp_path / "rows.shoal-cache").write_bytes(damage(FIXTURE.read_bytes()))
    with pytest.raises(tf.errors.DataLossError, match=r"rows\.shoal-cache"):
        elements(rows(20).cache(str(tmp_path / "rows")))


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(tf.errors.NotFoundError, match="absent"):
        elements(rows(3).cache(str(tmp_path / "absent" / "rows")))
