"""tensorflow.examples.tutorials.mnist.input_data, from local files. It never downloads."""

import gzip
import math
import os
import struct
import warnings
import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal._v1.framework import dtypes
from shoal._v1.storage.paths import Path, resolve_path

_FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
_PIXELS = 28 * 28
_CLASSES = 10
_FAKE_EXAMPLES = 10000
_GZIP_MAGIC = b"\x1f\x8b"
_UNSIGNED_BYTES = 8


def _parse_idx(data: bytes, rank: int, name: str) -> NDArray[np.uint8]:
    """An IDX file, gzipped or not: a type code, a rank, big-endian sizes, then the elements."""
    if data.startswith(_GZIP_MAGIC):
        try:
            data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error) as error:
            raise ValueError(f"'{name}' is damaged or cut off: {error}") from None
    header = struct.Struct(f">4s{rank}I")
    if len(data) < header.size or not data.startswith(bytes([0, 0, _UNSIGNED_BYTES, rank])):
        raise ValueError(f"'{name}' is not an MNIST file of {'images' if rank > 1 else 'labels'}")
    shape = header.unpack_from(data)[1:]
    if len(data) != header.size + math.prod(shape):
        raise ValueError(f"'{name}' is damaged or cut off: its size does not fit the shape {shape}")
    return np.frombuffer(data, np.uint8, offset=header.size).reshape(shape).copy()


def dense_to_one_hot(labels_dense: NDArray[Any], num_classes: int) -> NDArray[np.float64]:
    return np.take(np.eye(num_classes), np.ravel(labels_dense), axis=0)


def extract_images(f: Any) -> NDArray[np.uint8]:
    """An open binary file's images, as [count, rows, columns, 1]."""
    return _parse_idx(f.read(), 3, f.name)[..., np.newaxis]


def extract_labels(f: Any, one_hot: bool = False, num_classes: int = _CLASSES) -> NDArray[Any]:
    labels = _parse_idx(f.read(), 1, f.name)
    if one_hot and labels.max(initial=0) >= num_classes:
        raise ValueError(f"'{f.name}' has the label {labels.max()}, of {num_classes} classes")
    return dense_to_one_hot(labels, num_classes) if one_hot else labels


class DataSet:
    """Images and labels, served in batches. float32 pixels lie in [0, 1], uint8 ones up to 255."""

    def __init__(
        self,
        images: Any,
        labels: Any,
        fake_data: bool = False,
        one_hot: bool = False,
        dtype: Any = dtypes.float32,
        reshape: bool = True,
        seed: int | None = None,
    ) -> None:
        dtype = dtypes.as_dtype(dtype).base_dtype
        if dtype not in (dtypes.uint8, dtypes.float32):
            raise TypeError(f"images must be uint8 or float32, not {dtype.name}")
        if not fake_data:
            if len(images) != len(labels):
                raise ValueError(f"there are {len(images)} images but {len(labels)} labels")
            if reshape:
                images = images.reshape(len(images), math.prod(images.shape[1:]))
            if dtype == dtypes.float32:
                images = images * np.float32(1 / 255)
        self.images = images
        self.labels = labels
        self.one_hot = one_hot
        self.num_examples = _FAKE_EXAMPLES if fake_data else len(images)
        self.epochs_completed = 0
        self._random = np.random.default_rng(seed)
        self._order: NDArray[np.intp] | None = None
        self._served = 0

    def next_batch(
        self, batch_size: int, fake_data: bool = False, shuffle: bool = True
    ) -> tuple[Any, Any]:
        """The next examples. Each epoch serves every one once; a batch may span epochs."""
        if fake_data:
            label = [1] + [0] * (_CLASSES - 1) if self.one_hot else 0
            return [[1] * _PIXELS] * batch_size, [label] * batch_size
        if self.num_examples == 0:
            raise ValueError("this data set is empty")
        chosen = np.empty(0, np.intp)
        while len(chosen) < batch_size:
            if self._order is None or self._served == self.num_examples:
                self.epochs_completed += self._order is not None
                arrange = self._random.permutation if shuffle else np.arange
                self._order, self._served = arrange(self.num_examples), 0
            more = self._order[self._served : self._served + batch_size - len(chosen)]
            self._served += len(more)
            chosen = np.concatenate([chosen, more])
        return self.images[chosen], self.labels[chosen]


class Datasets(NamedTuple):
    train: DataSet
    validation: DataSet
    test: DataSet


def _find_files(directory: str) -> list[str]:
    found, missing = [], []
    for name in _FILES:
        spellings = (name + ".gz", name, name.replace("-idx", ".idx"))
        paths = [os.path.join(directory, spelling) for spelling in spellings]
        if path := next(filter(os.path.isfile, paths), None):
            found.append(path)
        else:
            missing.append(spellings[0])
    if missing:
        raise FileNotFoundError(
            f"Shoal does not download MNIST. Put these files, gzipped or unpacked, in "
            f"'{os.path.abspath(directory)}': {', '.join(missing)}"
        )
    return found


def read_data_sets(
    train_dir: Path,
    fake_data: bool = False,
    one_hot: bool = False,
    dtype: Any = dtypes.float32,
    reshape: bool = True,
    validation_size: int = 5000,
    seed: int | None = None,
    source_url: str | None = None,
) -> Datasets:
    """Reads MNIST's four files from `train_dir`. The first training examples are for validation."""
    if fake_data:
        return Datasets(*(DataSet([], [], True, one_hot, dtype) for _ in Datasets._fields))
    if source_url:
        warnings.warn(f"Shoal downloads nothing, so {source_url} is not used", stacklevel=2)
    arrays: list[NDArray[Any]] = []
    for path in _find_files(resolve_path(train_dir)):
        with open(path, "rb") as file:
            is_images = len(arrays) % 2 == 0
            arrays.append(extract_images(file) if is_images else extract_labels(file, one_hot))
    images, labels, test_images, test_labels = arrays
    if not 0 <= validation_size <= len(images):
        raise ValueError(f"validation_size must be from 0 to {len(images)}, not {validation_size}")
    splits = (
        (images[validation_size:], labels[validation_size:]),
        (images[:validation_size], labels[:validation_size]),
        (test_images, test_labels),
    )
    return Datasets(*(DataSet(x, y, False, one_hot, dtype, reshape, seed) for x, y in splits))
