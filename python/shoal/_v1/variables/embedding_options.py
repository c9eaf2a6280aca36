"""The options of get_embedding_variable, under DeepRec's names."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from typing import Any, NoReturn

from shoal import _core
from shoal._v1.framework import dtypes

# DeepRec's numbers for these, and its names. The first stands for its default.
_IN_MEMORY = (None, 0, 1, "DRAM")
_EVICTS_OLDEST = {0: True, "LRU": True, 1: False, "LFU": False}


def refuse(option: str, reason: str) -> NoReturn:
    raise NotImplementedError(f"Shoal's embedding variables take no {option}: {reason}")


@dataclasses.dataclass(frozen=True)
class InitializerOption:
    """Key k starts as row k mod `default_value_dim` of one draw from the initializer."""

    initializer: Any = None
    default_value_dim: int = 4096
    default_value_no_permission: float = 0.0


@dataclasses.dataclass(frozen=True)
class CounterFilter:
    """A key gets its row once updates have had it `filter_freq` times."""

    filter_freq: int = 0


@dataclasses.dataclass(frozen=True)
class CBFFilter:
    """The same, with the counts in a Bloom filter. Its counters are as wide as they need to be."""

    filter_freq: int = 0
    max_element_size: int = 0
    false_positive_probability: float = -1.0
    counter_type: Any = dtypes.uint64

    def __post_init__(self) -> None:
        if (self.max_element_size == 0) != (self.false_positive_probability == -1):
            raise ValueError(
                "give both max_element_size and false_positive_probability, or neither"
            )


@dataclasses.dataclass(frozen=True)
class GlobalStepEvict:
    """A save evicts the keys that no update has touched for more than `steps_to_live` steps."""

    steps_to_live: int | None = None


@dataclasses.dataclass(frozen=True)
class L2WeightEvict:
    """A save evicts the rows whose half sum of squares is below the threshold."""

    l2_weight_threshold: float = -1.0


@dataclasses.dataclass(frozen=True)
class CheckpointOption:
    """The table starts as `tensor_name_in_ckpt` of another checkpoint."""

    ckpt_to_load_from: str | os.PathLike[str] | None = None
    tensor_name_in_ckpt: str | None = None
    always_load_from_specific_ckpt: bool = False
    init_data_source: Any = None

    def __post_init__(self) -> None:
        if self.always_load_from_specific_ckpt:
            refuse("always_load_from_specific_ckpt", "restore the table with a Saver of its own")
        if self.init_data_source is not None:
            refuse("init_data_source", "load the rows with scatter_update")


@dataclasses.dataclass(frozen=True)
class StorageOption:
    """Rows are in memory, where DeepRec too ignores the path and the size."""

    storage_type: Any = None
    storage_path: str | None = None
    storage_size: Sequence[int] = (1 << 30,)
    cache_strategy: int | str = "LFU"
    layout: Any = None

    def __post_init__(self) -> None:
        if self.storage_type not in _IN_MEMORY:
            refuse(f"storage_type {self.storage_type!r}", "rows are kept in memory, as with DRAM")
        if self.cache_strategy not in _EVICTS_OLDEST:
            raise ValueError(f"cache_strategy must be LFU or LRU, not {self.cache_strategy!r}")
        object.__setattr__(self, "storage_size", tuple(self.storage_size))


@dataclasses.dataclass(frozen=True)
class EmbeddingVariableOption:
    """`max_bytes` is Shoal's own: a cap on the table's memory, kept by the `cache_strategy`.

    The first two choose among DeepRec's hash maps, which changes no result.
    """

    ht_type: str = ""
    ht_partition_num: int = 1000
    evict_option: GlobalStepEvict | L2WeightEvict | None = None
    ckpt: CheckpointOption | None = None
    filter_option: CounterFilter | CBFFilter | None = None
    storage_option: StorageOption = dataclasses.field(default_factory=StorageOption)
    init_option: InitializerOption = dataclasses.field(default_factory=InitializerOption)
    max_bytes: int | None = None

    def __post_init__(self) -> None:
        kinds: dict[str, Any] = {
            "evict_option": GlobalStepEvict | L2WeightEvict | None,
            "ckpt": CheckpointOption | None,
            "filter_option": CounterFilter | CBFFilter | None,
            "storage_option": StorageOption,
            "init_option": InitializerOption,
        }
        for name, kind in kinds.items():
            if not isinstance(getattr(self, name), kind):
                raise ValueError(f"{name} cannot be {getattr(self, name)!r}")


def builder_options(
    given: EmbeddingVariableOption, steps_to_live: int | None
) -> _core.EmbeddingVariableOptions:
    options = _core.EmbeddingVariableOptions()
    options.num_initial_rows = int(given.init_option.default_value_dim)
    options.unadmitted_value = float(given.init_option.default_value_no_permission)
    options.max_bytes = int(given.max_bytes or 0)
    options.evicts_oldest = _EVICTS_OLDEST[given.storage_option.cache_strategy]
    if (admission := given.filter_option) is not None:
        options.min_count = int(admission.filter_freq)
    if isinstance(admission, CBFFilter):
        options.expected_keys = int(admission.max_element_size)
        options.false_positive_rate = float(admission.false_positive_probability)
    if isinstance(eviction := given.evict_option, GlobalStepEvict) and eviction.steps_to_live:
        steps_to_live = eviction.steps_to_live
    if isinstance(eviction, L2WeightEvict) and eviction.l2_weight_threshold != -1:
        options.l2_threshold = float(eviction.l2_weight_threshold)
    options.steps_to_live = int(steps_to_live or 0)
    return options
