"""A pipeline's options. They only tune or permit, so the engine needs none of them."""

import copy
import enum
from typing import Any, ClassVar, Self


class AutoShardPolicy(enum.IntEnum):
    OFF = -1
    AUTO = 0
    FILE = 1
    DATA = 2
    HINT = 3


class _Settings:
    """Each of `_names` is None until it is set, and each of `_groups` holds further settings."""

    _names: ClassVar[str] = ""
    _groups: ClassVar[dict[str, type["_Settings"]]] = {}
    _aliases: ClassVar[dict[str, str]] = {}

    def __init__(self) -> None:
        vars(self).update(dict.fromkeys(self._names.split()))
        vars(self).update({name: group() for name, group in self._groups.items()})

    def __getattr__(self, name: str) -> Any:
        if name not in self._aliases:
            raise AttributeError(f"{type(self).__name__} has no option '{name}'")
        return getattr(self, self._aliases[name])

    def __setattr__(self, name: str, value: Any) -> None:
        getattr(self, name)
        vars(self)[self._aliases.get(name, name)] = value

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def merge(self, options: Self) -> Self:
        """These settings, but for those that `options` sets."""
        merged = copy.deepcopy(self)
        for name, value in vars(options).items():
            if isinstance(value, _Settings):
                setattr(merged, name, getattr(self, name).merge(value))
            elif value is not None:
                setattr(merged, name, value)
        return merged


class AutotuneOptions(_Settings):
    _names = "autotune_algorithm cpu_budget enabled ram_budget"


class DistributeOptions(_Settings):
    _names = "auto_shard auto_shard_policy num_devices"


class MapVectorizationOptions(_Settings):
    _names = "enabled use_choose_fastest"


class OptimizationOptions(_Settings):
    _names = """apply_default_optimizations autotune autotune_buffers autotune_cpu_budget
        filter_fusion filter_parallelization filter_with_random_uniform_fusion hoist_random_uniform
        inject_prefetch map_and_batch_fusion map_and_filter_fusion map_fusion map_parallelization
        noop_elimination parallel_batch shuffle_and_repeat_fusion"""
    _groups: ClassVar = {"map_vectorization": MapVectorizationOptions}


class ThreadingOptions(_Settings):
    _names = "max_intra_op_parallelism private_threadpool_size"


class Options(_Settings):
    """For Dataset.with_options."""

    _names = """deterministic experimental_external_state_policy experimental_slack
        experimental_symbolic_checkpoint experimental_warm_start"""
    _groups: ClassVar = {
        "autotune": AutotuneOptions,
        "experimental_distribute": DistributeOptions,
        "experimental_optimization": OptimizationOptions,
        "threading": ThreadingOptions,
    }
    _aliases: ClassVar = {
        "experimental_deterministic": "deterministic",
        "experimental_threading": "threading",
    }
