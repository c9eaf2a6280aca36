"""Writes and reads TFRecord files."""

import dataclasses
import os
import threading
import weakref
import zlib
from collections.abc import Iterator
from typing import ClassVar, Self

from shoal import _core
from shoal._v1.framework import errors
from shoal._v1.storage.paths import Path


class TFRecordCompressionType:
    NONE = 0
    ZLIB = 1
    GZIP = 2


@dataclasses.dataclass
class TFRecordOptions:
    """The settings are zlib's. `flush_mode` and the buffer sizes change nothing that is read."""

    compression_type_map: ClassVar[dict[int, str]] = {
        TFRecordCompressionType.ZLIB: "ZLIB",
        TFRecordCompressionType.GZIP: "GZIP",
        TFRecordCompressionType.NONE: "",
    }

    compression_type: int | str | None = None
    flush_mode: int | None = None
    input_buffer_size: int | None = None
    output_buffer_size: int | None = None
    window_bits: int | None = None
    compression_level: int | None = None
    compression_method: int | None = None
    mem_level: int | None = None
    compression_strategy: int | None = None

    def __post_init__(self) -> None:
        self.get_compression_type_string(self.compression_type)

    @classmethod
    def get_compression_type_string(cls, options: "TFRecordOptions | int | str | None") -> str:
        """Gives "", "ZLIB" or "GZIP"."""
        kind = options.compression_type if isinstance(options, TFRecordOptions) else options
        if not kind:
            return ""
        for number, name in cls.compression_type_map.items():
            if kind in (number, name):
                return name
        raise ValueError(f"the compression type must be '', 'GZIP' or 'ZLIB', not {kind!r}")


_Options = TFRecordOptions | int | str | None


def _deflate_settings(options: TFRecordOptions, compression: str) -> list[int]:
    bits = options.window_bits
    if compression == "GZIP" and bits is not None and bits > 16:
        bits -= 16  # This is how zlib is asked for a GZIP header.
    if compression and options.compression_method not in (None, zlib.DEFLATED):
        raise errors.InvalidArgumentError(None, None, "the only compression_method is 8, deflate")
    settings = [
        (options.compression_level, zlib.Z_DEFAULT_COMPRESSION),
        (bits, zlib.MAX_WBITS),
        (options.mem_level, zlib.DEF_MEM_LEVEL),
        (options.compression_strategy, zlib.Z_DEFAULT_STRATEGY),
    ]
    return [default if given is None else given for given, default in settings]


class _Output:
    """The part of a writer that is still there to be closed when the writer is dropped."""

    def __init__(self, stream: _core.RecordOutput) -> None:
        self.stream: _core.RecordOutput | None = stream
        self.lock = threading.RLock()
        self._pid = os.getpid()

    def close(self) -> None:
        with self.lock:
            stream, self.stream = self.stream, None
            if stream is not None:
                stream.close()

    def close_if_ours(self) -> None:
        """A forked child must not write again what its parent has buffered."""
        if os.getpid() == self._pid:
            self.close()


class TFRecordWriter:
    """Creates or replaces a file of records. It is closed when it is dropped, or at exit."""

    def __init__(self, path: Path, options: _Options = None) -> None:
        if not isinstance(options, TFRecordOptions):
            options = TFRecordOptions(options)
        compression = TFRecordOptions.get_compression_type_string(options)
        settings = _deflate_settings(options, compression)
        self._output = _Output(_core.RecordOutput(os.fsencode(path), compression, *settings))
        weakref.finalize(self, self._output.close_if_ours)

    def _stream(self) -> _core.RecordOutput:
        if self._output.stream is None:
            raise errors.FailedPreconditionError(None, None, "the TFRecordWriter is closed")
        return self._output.stream

    def write(self, record: bytes | str) -> None:
        if not isinstance(record, bytes):
            record = record.encode() if isinstance(record, str) else bytes(memoryview(record))
        with self._output.lock:
            self._stream().write(record)

    def flush(self) -> None:
        with self._output.lock:
            self._stream().flush()

    def close(self) -> None:
        self._output.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Records:
    """No generator, so that it can go on after the end once the file has grown."""

    def __init__(self, path: Path, compression: str) -> None:
        self._reader = _core.RecordReader(os.fsencode(path), compression)
        self._ahead: list[bytes] = []
        self._lock = threading.RLock()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> bytes:
        with self._lock:
            if not self._ahead:
                self._ahead = self._reader.read()[::-1]
            if not self._ahead:
                raise StopIteration
            return self._ahead.pop()


def tf_record_iterator(path: Path, options: _Options = None) -> Iterator[bytes]:
    """The records of one file. Raises DataLossError at a damaged or cut-off one."""
    return _Records(path, TFRecordOptions.get_compression_type_string(options))
