"""The datasets of tf.data that read files, and the whole pipelines over CSV and Examples."""

import gzip

import pytest

import shoal.v1 as tf
from support.oracle import assert_same
from support.pipelines import read

HEADER = "id,size,big,word,blank,wide"
ROWS = ['1,2.5,3000000000,"a,b",,1e60', "2,,4,NA,,2", "-3,7,5,c,,"]


def example(n):
    feature = {
        "n": tf.train.Feature(int64_list=tf.train.Int64List(value=[n])),
        "tags": tf.train.Feature(bytes_list=tf.train.BytesList(value=[b"t"] * (n % 3))),
    }
    return tf.train.Example(features=tf.train.Features(feature=feature)).SerializeToString()


@pytest.fixture(scope="module")
def setup(tmp_path_factory):
    """Writes the files, and gives the lines of source that find them."""
    folder = tmp_path_factory.mktemp("files")
    text = "\n".join([HEADER, *ROWS, ""])
    (folder / "part-0.csv").write_text(text)
    (folder / "part-1.csv").write_text("\n".join([HEADER, ROWS[2], ""]))
    (folder / "other.csv").write_text("id,name\n1,x\nbad,y\n3,z\n")
    (folder / "short.csv").write_text("id,name\n1\n")
    (folder / "empty.csv").write_text("")
    (folder / "packed.gz").write_bytes(gzip.compress(text.encode()))
    quoted = text.replace("id", '"id"', 1)
    (folder / "saved.csv").write_bytes(quoted.rstrip().replace("\n", "\r\n").encode("utf-8-sig"))
    for part in range(3):
        with tf.io.TFRecordWriter(str(folder / f"records-{part}")) as writer:
            for n in range(part + 2):
                writer.write(example(10 * part + n))
    return (
        f"at = lambda name: '{folder}/' + name\n"
        "once = dict(num_epochs=1, shuffle=False)\n"
        "records = D.list_files(at('records-*'), shuffle=False)\n"
        "spec = {'n': tf.FixedLenFeature([], tf.int64), 'tags': tf.VarLenFeature(tf.string)}\n"
    )


@pytest.mark.parametrize(
    "source",
    [
        "D.list_files([at('part-1*'), at('other*')], False)",
        "tf.data.TextLineDataset([[at('part-1.csv')], [at('other.csv')]], buffer_size=7)",
        "tf.data.TextLineDataset(at('packed.gz'), tf.constant('GZIP'))",
        "tf.data.TFRecordDataset(records, num_parallel_reads=2)",
        "tf.data.TFRecordDataset(records.take(1), None, 100, X.AUTOTUNE)",
        "records.interleave(tf.data.TFRecordDataset, 3)",
        "tf.data.FixedLengthRecordDataset(at('other.csv'), 3, header_bytes=8, footer_bytes=2)",
        "X.CsvDataset(at('other.csv'), [tf.int32, ['']], header=True)",
        "X.CsvDataset([at('part-0.csv')], [0.5, 'x'], None, 9, True, ',', True, 'NA', [1, 3])",
        "X.CsvDataset(at('other.csv'), [tf.constant([], tf.string)], select_cols=[1])",
        "X.make_csv_dataset(at('part-*.csv'), 3, num_epochs=2, shuffle=False)",
        "X.make_csv_dataset(at('part-*'), 3, na_value='NA', num_parallel_reads=2, **once)",
        "X.make_csv_dataset(at('part-0.csv'), 2, label_name='id', shuffle=False).take(3)",
        "X.make_csv_dataset(at('part-0.csv'), 9, select_columns=['word', 1], **once)",
        "X.make_csv_dataset(at('part-0.csv'), 9, num_rows_for_inference=1, **once)",
        "X.make_csv_dataset(at('packed.gz'), 2, compression_type='GZIP', **once)",
        "X.make_csv_dataset(at('other.csv'), 9, ['a', 'b'], header=False, **once)",
        "X.make_csv_dataset(at('other.csv'), 9, None, [tf.int64, ''], ignore_errors=True, **once)",
        "tf.data.TFRecordDataset(records).batch(4).apply(X.parse_example_dataset(spec))",
        "X.make_batched_features_dataset(at('records-*'), 4, spec, label_key='n', **once)",
        "X.make_batched_features_dataset(at('rec*'), 4, spec, shuffle=False, reader_num_threads=2)"
        ".take(3)",
        "X.make_batched_features_dataset(at('rec*'), 4, spec, tf.data.TFRecordDataset, None, [''], "
        "drop_final_batch=True, **once)",
    ],
)
def test_files_are_read_as_in_stock(stock_2_15, setup, source):
    assert stock_2_15.check(read, setup + source)["stream"]


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("X.make_csv_dataset(at('none-*'), 1)", "No files match"),
        ("X.make_csv_dataset([at('part-0.csv'), at('other.csv')], 1)", "has the columns"),
        ("X.make_csv_dataset(at('empty.csv'), 1)", "empty.csv' is empty"),
        ("X.make_csv_dataset(at('short.csv'), 1)", "row 2 of"),
        ("X.make_csv_dataset(at('other.csv'), 1, header=False)", "column_names"),
        ("X.make_csv_dataset(at('other.csv'), 1, ['a', 'a'])", "one name"),
        ("X.make_csv_dataset(at('other.csv'), 1, select_columns=['age'])", "no column 'age'"),
        ("X.make_csv_dataset(at('other.csv'), 1, label_name='age')", "label_name"),
        ("X.make_csv_dataset(at('other.csv'), 1, None, [0], select_columns=[0, 1])", "1 defaults"),
        ("X.make_batched_features_dataset(at('rec*'), 1, spec, label_key='age')", "label_key"),
        ("D.range(1).apply(X.parse_example_dataset(spec))", "batches of strings"),
    ],
)
def test_a_mistake_is_explained(stock_2_15, setup, source, complaint):
    assert complaint in stock_2_15.check_fails(read, setup + source)


def test_reading_goes_on_after_a_missing_file(setup):
    stream = read(tf, setup + "tf.data.TextLineDataset([at('absent'), at('short.csv')])")["stream"]
    assert stream == ["NotFoundError", [b"id,name"], [b"1"]]


def test_columns_may_be_excluded(setup):
    stream = read(tf, setup + "X.CsvDataset(at('part-1.csv'), [''], exclude_cols=range(1, 6))")
    assert stream["stream"] == [[b"id"], [b"-3"]]


def test_a_compressed_file_that_is_read_as_plain_is_explained(setup):
    with pytest.raises(ValueError, match=r"packed\.gz.*compression_type"):
        read(tf, setup + "X.make_csv_dataset(at('packed.gz'), 1)")


def test_a_bom_and_crlf_change_no_name_type_or_value(setup):
    source = setup + "X.make_csv_dataset(at('NAME'), 2, **once)"
    assert_same(*(read(tf, source.replace("NAME", name)) for name in ("saved.csv", "part-0.csv")))


@pytest.mark.parametrize(
    "source",
    [
        "X.make_csv_dataset(at('part-*'), 99, num_epochs=2, {}).map(lambda row: row['id'])",
        "X.make_batched_features_dataset(at('rec*'), 99, spec, num_epochs=2, {})"
        ".map(lambda row: row['n'])",
    ],
)
def test_shuffling_keeps_every_row(setup, source):
    plain, shuffled = (
        read(tf, setup + source.format(option))["stream"][0][0].tolist()
        for option in ("shuffle=False", "shuffle_seed=1")
    )
    assert plain != shuffled and sorted(plain) == sorted(shuffled)
