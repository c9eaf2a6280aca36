"""A task that is asked for more memory than it may take fails the step, and goes on serving."""

import json
import resource
from pathlib import Path

import numpy as np
import pytest

import shoal.v1 as tf
from shoal import remote

PS = "/job:ps/task:0"
MIB = 2**20


@pytest.fixture
def limited(tasks, link):
    """A ps that may take 32 MiB, and a session of a worker."""
    cluster = tasks.free_cluster(ps=1, worker=1)
    flags = ["--cluster", json.dumps(cluster), "--job", "ps", "--memory-limit", "32M"]
    address = tasks.command("shoal-server", *flags).served_address()
    return address, tasks.session(tasks.here(cluster, "worker").target)


def exhausts(match):
    return pytest.raises(tf.errors.ResourceExhaustedError, match=match)


def sum_of_range(count):
    with tf.device(PS):
        return tf.reduce_sum(tf.range(count, dtype=tf.int64))


def test_a_tensor_over_the_limit_fails_its_step(limited):
    _, session = limited
    count = tf.placeholder(tf.int64, [])
    total = sum_of_range(count)
    with exhausts(f"{PS}.*of the 32 that they may.*--memory-limit"):
        session.run(total, {count: 5 * MIB})
    # Blocks that are kept for reuse give way to one of another size.
    for fits in (MIB // 2, 3 * MIB + MIB // 2, MIB // 4, 3 * MIB):
        assert session.run(total, {count: fits}) == fits * (fits - 1) // 2


@pytest.mark.parametrize("as_text", [False, True])
def test_a_table_that_outgrows_the_limit_keeps_what_it_had(limited, as_text):
    _, session = limited
    first, count = tf.placeholder(tf.int64, []), 50_000
    with tf.device(PS):
        ids = tf.range(first, first + count)
        keys = tf.as_string(ids, width=40) if as_text else ids
        table = tf.lookup.experimental.MutableHashTable(keys.dtype, tf.int64, -1)
        insert, remove, found = table.insert(keys, ids), table.remove(keys), table.lookup(keys)
    with exhausts(PS):
        for held in range(0, 100 * count, count):
            session.run(insert, {first: held})
    assert session.run(table.size()) == held > 0
    session.run(remove, {first: count})
    np.testing.assert_array_equal(session.run(found, {first: 0}), range(count))


def test_without_a_limit_the_machine_is_the_bound(pair):
    _, _, session = pair
    count = tf.placeholder(tf.int64, [])
    total = sum_of_range(count)
    with exhausts(PS):
        session.run(total, {count: 2**40})
    assert session.run(total, {count: 4}) == 6


def test_many_small_tensors_count_too(limited):
    _, session = limited
    with tf.device(PS):
        queue = tf.FIFOQueue(-1, tf.float32)
        enqueue, dequeue = queue.enqueue(tf.random_uniform([4096])), queue.dequeue()
        size = queue.size()
    # Plans count too, so they are all made before the queue is filled.
    for step in (enqueue, dequeue, size):
        session.run(step)
    with exhausts(PS):
        for _ in range(3000):
            session.run(enqueue)
    assert 1900 < session.run(size) < 2048
    session.run(dequeue)
    session.run(enqueue)


@pytest.mark.parametrize("is_master", [False, True])
def test_a_feed_that_does_not_fit_fails_only_its_step(tasks, limited, is_master):
    address, session = limited
    if is_master:
        session = tasks.session(f"grpc://{address}")
    fed = [tf.placeholder(tf.int32) for _ in range(3)]
    with tf.device(PS):
        total = tf.add_n([tf.reduce_sum(each) for each in fed])
    small, large = np.ones(MIB // 4, np.int32), np.ones(10 * MIB, np.int32)
    # More than a link's credit in all.
    for _ in range(8):
        with exhausts("out of memory"):
            session.run(total, dict(zip(fed, [small, large, small], strict=True)))
        assert session.run(total, dict.fromkeys(fed, small)) == 3 * len(small)


@pytest.mark.parametrize("is_master", [False, True])
@pytest.mark.parametrize("piece", [np.ones(2000, np.float32), np.array(b"x" * 8000, object)])
def test_many_small_feeds_that_pass_the_whole_limit_fail_only_their_step(
    tasks, limited, is_master, piece
):
    address, session = limited
    if is_master:
        session = tasks.session(f"grpc://{address}")
    dtype = tf.string if piece.dtype == object else tf.float32
    fed = [tf.placeholder(dtype) for _ in range(6000)]
    large = tf.placeholder(tf.float32)
    with tf.device(PS):
        count = tf.size(tf.stack(fed)) + tf.size(large)
    feeds = {large: np.ones(MIB, np.float32)}
    for _ in range(2):
        with exhausts("out of memory"):
            session.run(count, feeds | dict.fromkeys(fed, piece))
        assert session.run(count, feeds | dict.fromkeys(fed, piece.ravel()[:0])) == MIB


@pytest.mark.parametrize("is_master", [False, True])
def test_a_graph_whose_text_passes_the_whole_limit_fails_only_its_step(tasks, limited, is_master):
    address, session = limited
    if is_master:
        session = tasks.session(f"grpc://{address}")
    with tf.device(PS):
        queue = tf.FIFOQueue(1, tf.int32)
        enqueue, dequeue = queue.enqueue(3), queue.dequeue()
    session.run(enqueue)
    with tf.device(PS):
        large = tf.strings.join(["a", tf.placeholder_with_default("b", [])], "x" * 48 * MIB)
    with exhausts("out of memory for the graph"):
        session.run(large)
    # A master is sent all that has been added to the graph.
    if not is_master:
        assert session.run(dequeue) == 3


def test_a_kernels_scratch_space_counts(limited):
    _, session = limited
    count = tf.placeholder(tf.int32, [])
    with tf.device(PS):
        # The input takes 4 bytes for each element, and the ranking 8.
        best = tf.math.top_k(tf.fill([count], 1.0), 2).values
    with exhausts(f"a table of elements .{32 * MIB} bytes"):
        session.run(best, {count: 4 * MIB})
    assert session.run(best, {count: MIB}).tolist() == [1, 1]


def test_copies_of_a_handle_share_its_names(limited):
    _, session = limited
    with tf.device(PS):
        handle = tf.raw_ops.VarHandleOp(dtype=tf.int32, shape=[], shared_name="v" * MIB)
        copies = tf.raw_ops.Fill(dims=[100_000], value=handle)
        is_set = tf.raw_ops.VarIsInitializedOp(resource=copies[99_999])
    assert not session.run(is_set)


@pytest.mark.parametrize("is_master", [False, True])
def test_a_graph_that_does_not_fit_is_refused_while_it_is_read(tasks, limited, is_master):
    address, session = limited
    with tf.device(PS):
        small = tf.constant(3)
    if is_master:
        session = tasks.session(f"grpc://{address}")
    assert session.run(small) == 3
    with tf.device(PS):
        # Each travels as one byte, and takes eight.
        large = tf.raw_ops.Squeeze(input=tf.placeholder_with_default([1], None), axis=[0] * 6 * MIB)
    with exhausts("out of memory for the graph"):
        session.run(large)
    with tf.Graph().as_default(), tf.Session(f"grpc://{address}") as other:
        assert other.run(tf.constant(4)) == 4


def test_a_constant_that_does_not_fit_fails_only_its_step(limited):
    _, session = limited
    with tf.device(PS):
        large, small = tf.constant(np.arange(5 * MIB)), tf.constant(3)
    with exhausts(f"{PS}: out of memory"):
        session.run(large)
    assert session.run(small) == 3


@pytest.mark.parametrize("is_master", [False, True])
def test_strings_that_do_not_fit_fail_only_their_step(tasks, limited, is_master):
    address, session = limited
    if is_master:
        session = tasks.session(f"grpc://{address}")
    fed = tf.placeholder(tf.string, [None])
    with tf.device(PS):
        size, tiled = tf.size(fed), tf.size(tf.unique(tf.tile(fed, [5000]))[0])
    for too_large in ([b"x" * 40 * MIB], np.full(3 * MIB, b"", object)):
        with exhausts("out of memory"):
            session.run(size, {fed: too_large})
        assert session.run(size, {fed: [b"x" * 8 * MIB, b""]}) == 2
    with exhausts(PS):
        session.run(tiled, {fed: [b"x" * 10_000]})
    assert session.run(tiled, {fed: [b"x" * 100]}) == 1


def test_strings_that_cannot_be_packed_for_sending_fail_only_their_step(tasks, limited):
    session = tasks.session(f"grpc://{limited[0]}")
    count = tf.placeholder(tf.int32, [])
    # The elements and their bytes fit, but not with the copy of the elements that is sent.
    words = tf.fill([count], b"sixteen bytes...")
    with exhausts(f"to send them on {PS}"):
        session.run(words, {count: 800_000})
    assert session.run(words, {count: 1000}).tolist() == [b"sixteen bytes..."] * 1000


def test_a_string_variable_gives_back_what_it_overwrites(limited):
    _, session = limited
    fed = tf.placeholder(tf.string, [])
    with tf.device(PS):
        table = tf.Variable([b""] * 4)
        update = tf.scatter_update(table, [1], [fed]).op
        flood = tf.scatter_update(table, [0, 1, 2, 3], fed).op
    session.run(table.initializer)
    for turn in range(100):
        session.run(update, {fed: bytes([turn]) * MIB})
    with exhausts(PS):
        session.run(flood, {fed: b"x" * 8 * MIB})
    assert session.run(table).tolist() == [b"", bytes([99]) * MIB, b"", b""]


def test_a_file_that_does_not_fit_is_not_read(limited, tmp_path):
    _, session = limited
    with (tmp_path / "large").open("wb") as file:
        file.truncate(100 * MIB)
    for path in (str(tmp_path / "large"), "/dev/zero"):
        with tf.device(PS):
            contents = tf.raw_ops.ReadFile(filename=path)
        with exhausts("out of memory for the contents of"):
            session.run(contents)


def test_a_fetch_that_does_not_fit_fails_only_its_step(tasks, link):
    ps = tasks.serve(tasks.free_cluster(ps=1), "ps")
    client = tasks.program(
        """
count = tf.placeholder(tf.int32, [])
with tf.Session(args[0]) as session:
    for value in (tf.range(count), tf.fill([count], "a")):
        try:
            session.run(value, {count: 5_000_000})
        except tf.errors.ResourceExhaustedError:
            print("then fetched", len(session.run(value, {count: 5000})))
""",
        f"grpc://{ps.address}",
        SHOAL_MEMORY_LIMIT="16M",
    )
    assert client.status() == 0, client.output
    assert client.output.count("then fetched 5000") == 2


def test_tiny_queue_elements_count_and_none_is_lost(limited):
    _, session = limited
    first = tf.placeholder(tf.int64, [])
    with tf.device(PS):
        queue = tf.FIFOQueue(10**8, tf.int64, [()])
        enqueue = queue.enqueue_many(first + tf.range(50_000, dtype=tf.int64))
        size, dequeue = queue.size(), queue.dequeue_many(50_000)
    with exhausts("the elements of a queue"):
        for batch in range(20):
            session.run(enqueue, {first: batch * 50_000})
    assert session.run(size) == batch * 50_000 > 0
    taken = np.concatenate([session.run(dequeue) for _ in range(batch)])
    np.testing.assert_array_equal(taken, np.arange(batch * 50_000))
    # The drained queue has given its slots back.
    assert session.run(sum_of_range(3 * MIB)) > 0


def test_an_enqueue_that_would_wait_counts_its_elements(limited):
    _, session = limited
    with tf.device(PS):
        enqueue = tf.FIFOQueue(1, tf.bool, [()]).enqueue_many(tf.zeros([2 * MIB], tf.bool))
    with exhausts("the elements of a queue"):
        session.run(enqueue)


def test_a_batch_that_does_not_fit_stays_in_its_queue(limited):
    _, session = limited
    number = tf.placeholder(tf.int32, [])
    with tf.device(PS):
        queue = tf.FIFOQueue(-1, tf.int32, [(MIB // 4,)])
        enqueue, dequeue = queue.enqueue(tf.fill([MIB // 4], number)), queue.dequeue()[0]
        batch = queue.dequeue_many(20).op
    for each in range(20):
        session.run(enqueue, {number: each})
    with exhausts(PS):
        session.run(batch)
    assert [session.run(dequeue) for _ in range(20)] == list(range(20))


def far_in_a_tensor_array(count):
    return tf.TensorArray(tf.int32, 0, dynamic_size=True).write(count, 1).size()


def long_list(count):
    ops = tf.raw_ops
    items = ops.TensorListReserve(element_shape=-1, num_elements=count, element_dtype=tf.int32)
    return ops.TensorListLength(input_handle=items)


def tall_stack(count):
    stack = tf.raw_ops.StackV2(max_size=-1, elem_type=tf.int32)

    def push(i):
        return tf.raw_ops.StackPushV2(handle=stack, elem=i) + 1

    return tf.while_loop(lambda i: i < count, push, [0])


def many_sparse_rows(count):
    accumulator = tf.SparseConditionalAccumulator(tf.float32)
    ids = tf.range(tf.cast(count, tf.int64))
    with tf.control_dependencies([accumulator.apply_grad(ids, tf.ones([count]))]):
        return accumulator.num_accumulated()


@pytest.mark.parametrize("grow", [far_in_a_tensor_array, long_list, tall_stack, many_sparse_rows])
def test_the_bookkeeping_of_tiny_elements_counts(tasks, grow):
    ps = tasks.serve(tasks.free_cluster(ps=1), "ps", SHOAL_MEMORY_LIMIT="2M")
    session = tasks.session(f"grpc://{ps.address}")
    count = tf.placeholder(tf.int32, [])
    grown = grow(count)
    with exhausts("out of memory"):
        session.run(grown, {count: 50_000})
    assert session.run(grown, {count: 100}) > 0


def test_an_upload_that_does_not_fit_fails_only_its_buffer(limited):
    client = remote.Client(limited[0])
    kept = client.upload(np.arange(3))
    too_large = client.upload(np.ones(10 * MIB, np.int32))
    with exhausts("out of memory"):
        too_large.download()
    assert kept.download().tolist() == [0, 1, 2]
    client.close()


def test_a_task_at_the_end_of_its_address_space_goes_on_serving(pair):
    _, ps, session = pair
    text = tf.placeholder(tf.string, [])
    with tf.device(PS):
        weight = tf.Variable(5.0)
        words = tf.as_string(tf.range(10**5))
        too_large = [tf.fill([10**5], text).op, (words + text).op]
    session.run(weight.initializer)
    pages = int(Path(f"/proc/{ps.popen.pid}/statm").read_text().split()[0])
    room = pages * resource.getpagesize() + 300 * MIB
    resource.prlimit(ps.popen.pid, resource.RLIMIT_AS, (room, room))
    for step in too_large:
        with exhausts(PS):
            session.run(step, {text: "x" * 10**4})
        assert session.run(weight) == 5


@pytest.mark.parametrize(
    ("text", "limit"),
    [("3000000", 3_000_000), ("1.5 GiB", 1536 * MIB), ("512m", 512 * MIB), (" 2TB\r", 2**41)],
)
def test_the_limit_is_read_as_people_write_it(tasks, text, limit):
    ps = tasks.serve(tasks.free_cluster(ps=1), "ps", SHOAL_MEMORY_LIMIT=text)
    tasks.command("shoal", "status", ps.address, "--json").line_with(f'"memory_limit": {limit},')


@pytest.mark.parametrize("text", ["lots", "G", "0", "-1G", "8X", "nan", "1e30"])
def test_a_limit_that_is_no_size_is_refused(tasks, text):
    flags = ["--cluster", '{"ps": ["localhost:0"]}', "--job", "ps", f"--memory-limit={text}"]
    server = tasks.command("shoal-server", *flags)
    assert server.status() == 2
    assert f"the memory limit '{text}' is not a size" in server.output
