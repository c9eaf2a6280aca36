"""Readers, which take the names of files from a queue and hand out their records."""

from typing import Any

from shoal._v1.framework.apply import apply, apply_op, raw_op
from shoal._v1.framework.convert import TensorLike
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.ops.queues import QueueBase
from shoal._v1.storage.records import TFRecordOptions


def _handle(queue: QueueBase | Tensor) -> Tensor:
    return queue.queue_ref if isinstance(queue, QueueBase) else queue


class ReaderBase:
    """A read gives a key, which says where the record is from, and the record as a value.

    It fails with OutOfRangeError once the queue is closed and its last file has ended.
    """

    def __init__(self, reader_ref: Tensor, supports_serialize: bool = False) -> None:
        self.reader_ref, self.supports_serialize = reader_ref, supports_serialize

    def read(self, queue: QueueBase | Tensor, name: str | None = None) -> Any:
        return raw_op("ReaderReadV2")(self.reader_ref, _handle(queue), name=name)

    def read_up_to(
        self, queue: QueueBase | Tensor, num_records: TensorLike, name: str | None = None
    ) -> Any:
        """Vectors of keys and values, which are shorter at the end of each file."""
        return raw_op("ReaderReadUpToV2")(self.reader_ref, _handle(queue), num_records, name=name)

    def num_records_produced(self, name: str | None = None) -> Tensor:
        return apply("ReaderNumRecordsProducedV2", self.reader_ref, name=name)

    def num_work_units_completed(self, name: str | None = None) -> Tensor:
        return apply("ReaderNumWorkUnitsCompletedV2", self.reader_ref, name=name)

    def serialize_state(self, name: str | None = None) -> Tensor:
        return apply("ReaderSerializeStateV2", self.reader_ref, name=name)

    def restore_state(self, state: TensorLike, name: str | None = None) -> Operation:
        return apply_op("ReaderRestoreStateV2", self.reader_ref, state, name=name)

    def reset(self, name: str | None = None) -> Operation:
        return apply_op("ReaderResetV2", self.reader_ref, name=name)


class IdentityReader(ReaderBase):
    def __init__(self, name: str | None = None) -> None:
        super().__init__(apply("IdentityReaderV2", name=name), supports_serialize=True)


class WholeFileReader(ReaderBase):
    def __init__(self, name: str | None = None) -> None:
        super().__init__(apply("WholeFileReaderV2", name=name), supports_serialize=True)


class TextLineReader(ReaderBase):
    def __init__(self, skip_header_lines: int | None = None, name: str | None = None) -> None:
        skipped = None if skip_header_lines is None else int(skip_header_lines)
        super().__init__(apply("TextLineReaderV2", skip_header_lines=skipped, name=name))


class TFRecordReader(ReaderBase):
    def __init__(
        self, name: str | None = None, options: TFRecordOptions | int | str | None = None
    ) -> None:
        compression = TFRecordOptions.get_compression_type_string(options)
        super().__init__(apply("TFRecordReaderV2", compression_type=compression, name=name))


class FixedLengthRecordReader(ReaderBase):
    """Each record begins `hop_bytes` after the last, by default where that one ends."""

    def __init__(
        self,
        record_bytes: int,
        header_bytes: int | None = None,
        footer_bytes: int | None = None,
        hop_bytes: int | None = None,
        name: str | None = None,
        encoding: str | None = None,
    ) -> None:
        handle = apply(
            "FixedLengthRecordReaderV2",
            record_bytes=record_bytes,
            header_bytes=header_bytes,
            footer_bytes=footer_bytes,
            hop_bytes=hop_bytes,
            encoding=encoding,
            name=name,
        )
        super().__init__(handle)
