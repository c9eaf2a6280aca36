"""The ops that split, join, cut, match and recode strings."""

import numpy as np
import pytest

import shoal.v1 as tf
from support.texts import random_strings, strings


def splits(tf, texts):
    at_any = [
        tf.string_split(texts, delimiters, skip_empty)
        for delimiters in (None, "", ",", ", \xe9")
        for skip_empty in (True, False)
    ]
    at_whole = [
        tf.strings.split(texts, separator, maxsplit)
        for separator in (None, ",", "a,", "aa")
        for maxsplit in (-1, 0, 1, 3)
    ]
    return tf.Session().run(at_any + at_whole)


@pytest.mark.parametrize("seed", range(10))
def test_random_splits(stock, seed):
    random = np.random.default_rng(seed)
    alphabet = b"aa,, \t\n\xc3\0" + b"z" * 20 * seed
    count = 1500 if seed == 1 else random.integers(1, 8)
    stock.check(splits, random_strings(random, [count], alphabet, longest=4 + 10 * seed))


def test_splits_of_nothing_and_of_bad_shapes(stock):
    stock.check_op("StringSplit", input=strings([]), delimiter=strings(b","))
    stock.check_op("StringSplitV2", input=strings([]), sep=strings(b","))
    stock.check_op_fails("StringSplit", input=strings(b"a"), delimiter=strings(b","))
    stock.check_op_fails("StringSplitV2", input=strings([b"a"]), sep=strings([b",", b";"]))


def split_of_other_ranks(tf):
    texts = [["a b", "c"], ["", "d e f"]]
    return tf.Session().run([tf.strings.split("a b"), tf.strings.split(source=texts)])


def test_split_adds_an_axis(stock):
    stock.check(split_of_other_ranks)
    with pytest.raises(NotImplementedError, match="ragged"):
        tf.strings.split(["a"], result_type="RaggedTensor")


def test_long_pieces_outlive_the_variable_that_they_came_from():
    line = tf.Variable([b"a" * 100 + b"," + b"b" * 100])
    queue = tf.FIFOQueue(1, tf.string)
    with tf.Session() as session:
        session.run(line.initializer)
        session.run(queue.enqueue(tf.string_split(line, ",").values))
        session.run(tf.scatter_update(line, [0], [b"c" * 201]))
        assert session.run(queue.dequeue()).tolist() == [b"a" * 100, b"b" * 100]


def joins(tf, texts):
    unknown = tf.placeholder_with_default(texts, None)
    joined = [
        tf.reduce_join(x, axis, keep, separator)
        for x in (texts, unknown)
        for axis in (None, 0, -1, [0, 2], [2, 0], [1, 2, 0], np.int32([]))
        for keep, separator in ((False, ""), (True, ", "))
    ]
    return tf.Session().run(joined), [x.shape.as_list() for x in joined[:14]]


@pytest.mark.parametrize("shape", [(2, 3, 4), (1, 1, 1), (2, 0, 3), (40, 30, 5)])
def test_reduce_join(stock, shape):
    texts = random_strings(np.random.default_rng(0), shape, b"abc", longest=9)
    stock.check(joins, texts)


def test_reduce_join_refuses_an_axis_twice(stock):
    texts = strings([[b"a"]])
    stock.check_op_fails("ReduceJoin", inputs=texts, reduction_indices=np.int32([0, -2]))
    with pytest.raises(ValueError, match="axis"):
        tf.reduce_join(texts, 2)


WORDS = strings(
    [["aéc€d".encode(), b"a longer string than fits inline"], [b"abcd", b"\x80a\x80bcde"]]
)


@pytest.mark.parametrize("unit", ["BYTE", "UTF8_CHAR"])
def test_substr_and_length(stock, unit):
    stock.check_op("StringLength", input=WORDS, unit=unit)
    for first, count in [(0, 2), (4, 1), (1, 99), (-3, 2), (-4, 0), (2, -1), ([0, -1], [3, 1])]:
        stock.check_op("Substr", input=WORDS, pos=np.int32(first), len=np.int32(count), unit=unit)
    places = {"pos": np.int64([1, 2]), "len": np.int64([2**62, 1]), "unit": unit}
    stock.check_op("Substr", input=strings(b"abc"), **places)
    for first in (5, -5, 2**62, -(2**62)):
        stock.check_op_fails("Substr", input=WORDS, pos=np.int64(first), len=np.int64(1), unit=unit)
    stock.check_op_fails("Substr", input=WORDS, pos=np.int32([1, 1]), len=np.int32(1), unit=unit)


def edits(tf, texts):
    coded = [tf.io.encode_base64(texts), tf.encode_base64(texts, pad=True)]
    cut = [tf.strings.strip(texts), tf.strings.substr(texts, 0, 20), tf.strings.length(texts)]
    cased = [tf.strings.lower(texts), tf.strings.upper(texts)]
    return tf.Session().run(coded + cut + cased + [tf.decode_base64(x) for x in coded])


def test_edits_of_random_strings(stock):
    random = np.random.default_rng(0)
    stock.check(edits, random_strings(random, [3, 1000], b"aZ \t\n\v\f\r\xff\xc9@[`{~"))


@pytest.mark.parametrize("op", ["StringLower", "StringUpper"])
def test_case_with_an_encoding(stock, op):
    stock.check_op(op, input=strings([b"Ab"]), encoding="utf-8")
    stock.check_op_fails(op, input=strings([b"Ab"]), encoding="latin-1")
    with pytest.raises(tf.errors.UnimplementedError, match="ASCII"):
        tf.Session().run(getattr(tf.raw_ops, op)(input="É", encoding="utf-8"))


def test_strip_and_base64_ops(stock):
    stock.check_op("StringStrip", input=strings(b" a "))
    stock.check_op("EncodeBase64", input=strings(b"\xfb\xff"))
    for text in (b"Y", b"YQ=", b"+/+/", b"YQ \n", b"YQ..", b"YQ\0\0"):
        stock.check_op_fails("DecodeBase64", input=strings(text))


@pytest.mark.parametrize("everywhere", [True, False])
@pytest.mark.parametrize(
    ("pattern", "rewrite"),
    [(r"(\d+)", r"<\1\0>"), ("", "-"), ("[[:punct:]]|é", ""), ("^a.*", "\\\\")],
)
def test_regular_expressions(stock, pattern, rewrite, everywhere):
    texts = strings([b"a1b22", b"", "é-é".encode(), b"no digits, in a string of some length"])
    options = {"input": texts, "replace_global": everywhere}
    stock.check_op("StaticRegexReplace", pattern=pattern, rewrite=rewrite, **options)
    pattern, rewrite = strings(pattern.encode()), strings(rewrite.encode())
    stock.check_op("RegexReplace", pattern=pattern, rewrite=rewrite, **options)
    stock.check_op("RegexFullMatch", input=texts, pattern=pattern)


def test_a_pattern_may_change_from_step_to_step():
    pattern = tf.placeholder(tf.string)
    both = tf.regex_replace("abc", pattern, "-"), tf.strings.regex_full_match("abc", pattern)
    with tf.Session() as session:
        assert session.run(both, {pattern: "b"}) == (b"a-c", False)
        with pytest.raises(tf.errors.InvalidArgumentError, match="Invalid pattern"):
            session.run(both, {pattern: "("})
        assert session.run(both, {pattern: "a.*"}) == (b"-", True)
        with pytest.raises(tf.errors.InvalidArgumentError, match="Invalid rewrite"):
            session.run(tf.regex_replace("abc", "b", r"\2"))


INTEGERS = [b"0", b"-0", b" 12\t", b"007", b"2147483647", b"-2147483648"]
FRACTIONS = [b"+1", b"1.", b".5", b"-2e3", b"1e400", b"-Inf", b"NaN", b"-0x1A", b" ", b"16777217"]


def numbers(tf, texts, dtype):
    return tf.Session().run(tf.string_to_number(texts, dtype))


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
def test_string_to_number(stock_2_15, dtype):
    # Later releases take "+1" for an integer, and refuse a blank.
    stock = stock_2_15
    is_float = dtype.startswith("float")
    random = np.random.default_rng(0)
    drawn = random.normal(size=2000) * 1e4 if is_float else random.integers(-(2**31), 2**31, 2000)
    texts = INTEGERS + FRACTIONS * is_float + [str(x).encode() for x in drawn]
    stock.check(numbers, texts, dtype)
    bad = [b"", b"1 2", b"1e", b"- 1", b"+-1", b"0x", b"0x1.8", b"1\0", b"nan(1)"]
    for text in bad + [b"1.0", b"+1", b" ", b"9223372036854775808"] * (not is_float):
        stock.check_op_fails("StringToNumber", string_tensor=strings(text), out_type=dtype)


def test_as_string_of_integers_and_strings(stock):
    drawn = np.random.default_rng(0).integers(-(2**63), 2**63, 5000)
    stock.check_op("AsString", input=np.append(drawn, [-(2**63), 2**63 - 1, 0]))
    stock.check_op("AsString", input=strings([b"as it is"]))
