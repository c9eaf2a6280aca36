"""Reading records from an S3 server on loopback, beside a plain download of the same file by curl.

    shoal run object_storage.py

It needs boto3, and SeaweedFS's `weed` on the PATH; scripts/test puts that in build/seaweedfs/bin.
"""

import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np
import tensorflow.compat.v1 as tf

sys.path.append(str(pathlib.Path(__file__).parents[1] / "tests" / "python"))
from support.beds import s3

RECORD_BYTES, RECORDS, BATCH = 1000, 512_000, 512
PATH = "s3://bucket/records"


def read_seconds() -> float:
    batch = tf.data.TFRecordDataset(PATH).batch(BATCH).make_one_shot_iterator().get_next()
    with tf.Session() as session:
        begin = time.perf_counter()
        for _ in range(RECORDS // BATCH):
            session.run(batch.op)
        return time.perf_counter() - begin


def download_seconds(url: str) -> float:
    begin = time.perf_counter()
    subprocess.run(["curl", "-sf", "-o", os.devnull, url], check=True)
    return time.perf_counter() - begin


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, s3.server(pathlib.Path(folder)) as client:
        os.environ.update(s3.variables(client.meta.endpoint_url))
        random = np.random.default_rng(0)
        with tf.io.TFRecordWriter(PATH) as writer:
            for _ in range(RECORDS):
                writer.write(random.bytes(RECORD_BYTES))
        url = client.generate_presigned_url("get_object", {"Bucket": "bucket", "Key": "records"})
        rounds = [(read_seconds(), download_seconds(url)) for _ in range(7)]
    ours, plain = (
        RECORDS * RECORD_BYTES / 1e6 / statistics.median(x) for x in zip(*rounds, strict=True)
    )
    ratio = statistics.median(theirs / own for own, theirs in rounds)
    print(f"Records: {ours:.0f} MB/s; curl: {plain:.0f} MB/s; ratio {ratio:.2f}")


if __name__ == "__main__":
    main()
