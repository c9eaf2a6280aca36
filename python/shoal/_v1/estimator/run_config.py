"""How an Estimator runs: its folder, how often it saves and reports, and its place in a cluster."""

from __future__ import annotations

import copy
import numbers
import os
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

from shoal._v1.client.cluster import ClusterSpec
from shoal._v1.estimator.role import Role, TaskType, read_role, tf_config
from shoal._v1.framework.tensor import Operation
from shoal._v1.storage.paths import Path
from shoal._wire.config_pb2 import ConfigProto

_T = TypeVar("_T")
_UNSET: Any = object()
_DEFAULT_SAVE_SECS = 600

_NOT_NEGATIVE = (
    "save_summary_steps", "save_checkpoints_steps", "save_checkpoints_secs", "keep_checkpoint_max",
    "save_incremental_checkpoint_secs",
)  # fmt: skip
_POSITIVE = (
    "keep_checkpoint_every_n_hours", "log_step_count_steps", "session_creation_timeout_secs",
)  # fmt: skip
_STRATEGIES = ("train_distribute", "eval_distribute", "experimental_distribute")
_REPLACEABLE = (
    *_NOT_NEGATIVE, *_POSITIVE, *_STRATEGIES, "model_dir", "tf_random_seed", "session_config",
    "device_fn", "protocol", "experimental_max_worker_delay_secs", "checkpoint_save_graph_def",
)  # fmt: skip


def get_default_session_config() -> ConfigProto:
    return ConfigProto(allow_soft_placement=True)


def _session_config_of(role: Role) -> ConfigProto:
    """A trainer sees only itself and the parameter servers, so it needs no other to be up."""
    config = get_default_session_config()
    if role.task_type == TaskType.PS:
        jobs = ["ps", "worker", "chief", "master"]
    else:
        jobs = ["ps", role.task_type if role.is_chief else f"{role.task_type}/task:{role.task_id}"]
    config.device_filters.extend(f"/job:{job}" for job in jobs)
    return config


def _check(name: str, value: Any) -> None:
    if name in _STRATEGIES:
        raise NotImplementedError(
            f"Shoal has no {type(value).__name__}, which was given as {name}. Leave it out: "
            "with a TF_CONFIG that has ps tasks, an Estimator trains on them by itself"
        )
    rules: list[tuple[bool, str, Callable[[], object]]] = [
        (name in _NOT_NEGATIVE, "0 or more", lambda: value >= 0),
        (name in _POSITIVE, "positive", lambda: value > 0),
        (name == "model_dir", "a path that is not empty", lambda: value),
        (name == "tf_random_seed", "an integer", lambda: isinstance(value, numbers.Integral)),
        (name == "session_config", "a ConfigProto", lambda: isinstance(value, ConfigProto)),
        (name == "device_fn", "a function of an op", lambda: callable(value)),
        (name == "protocol", "grpc or grpc+verbs", lambda: value in ("grpc", "grpc+verbs")),
    ]
    for applies, wanted, holds in rules:
        if applies and not holds():
            raise ValueError(f"{name} must be {wanted}, not {value!r}")


class _ReadOnly(Generic[_T]):
    """Reads the attribute of the same name with a leading underscore, which programs do set."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> _T:
        found: Any = self if instance is None else getattr(instance, "_" + self._name)
        return found  # type: ignore[no-any-return]

    def __set__(self, instance: object, value: _T) -> None:
        raise AttributeError(f"{self._name} is read-only; RunConfig.replace makes a changed copy")


class RunConfig:
    """Reads TF_CONFIG when it is constructed.

    Checkpoints are saved every 600 seconds unless a period is given; None turns them off. Workers
    never wait to start, which is within any `experimental_max_worker_delay_secs`.
    """

    model_dir = _ReadOnly[str | None]()
    tf_random_seed = _ReadOnly[int | None]()
    save_summary_steps = _ReadOnly[int | None]()
    save_checkpoints_steps = _ReadOnly[int | None]()
    save_checkpoints_secs = _ReadOnly[float | None]()
    save_incremental_checkpoint_secs = _ReadOnly[float | None]()
    session_config = _ReadOnly[ConfigProto | None]()
    keep_checkpoint_max = _ReadOnly[int | None]()
    keep_checkpoint_every_n_hours = _ReadOnly[float]()
    log_step_count_steps = _ReadOnly[int | None]()
    train_distribute = _ReadOnly[None]()
    eval_distribute = _ReadOnly[None]()
    device_fn = _ReadOnly[Callable[[Operation], Any] | None]()
    protocol = _ReadOnly[str | None]()
    experimental_max_worker_delay_secs = _ReadOnly[float | None]()
    session_creation_timeout_secs = _ReadOnly[float]()
    checkpoint_save_graph_def = _ReadOnly[bool]()
    service = _ReadOnly[dict[str, Any] | None]()

    cluster_spec = _ReadOnly[ClusterSpec]()
    task_type = _ReadOnly[str]()
    task_id = _ReadOnly[int]()
    global_id_in_cluster = _ReadOnly[int | None]()
    is_chief = _ReadOnly[bool]()
    num_ps_replicas = _ReadOnly[int]()
    num_worker_replicas = _ReadOnly[int]()
    master = _ReadOnly[str]()
    evaluation_master = _ReadOnly[str]()

    def __init__(
        self,
        model_dir: Path | None = None,
        tf_random_seed: int | None = None,
        save_summary_steps: int | None = 100,
        save_checkpoints_steps: int | None = _UNSET,
        save_checkpoints_secs: float | None = _UNSET,
        session_config: ConfigProto | None = None,
        keep_checkpoint_max: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000,
        log_step_count_steps: int | None = 100,
        train_distribute: object = None,
        device_fn: Callable[[Operation], Any] | None = None,
        protocol: str | None = None,
        eval_distribute: object = None,
        experimental_distribute: object = None,
        experimental_max_worker_delay_secs: float | None = None,
        session_creation_timeout_secs: float = 7200,
        checkpoint_save_graph_def: bool = True,
        save_incremental_checkpoint_secs: float | None = None,
    ) -> None:
        given = locals()
        settings = {name: None if given[name] is _UNSET else given[name] for name in _REPLACEABLE}
        if save_checkpoints_steps is _UNSET and save_checkpoints_secs is _UNSET:
            settings["save_checkpoints_secs"] = _DEFAULT_SAVE_SECS
        role, environment = read_role(), tf_config()
        if (folder := environment.get("model_dir")) is not None:
            if model_dir is not None and os.fsdecode(model_dir) != folder:
                raise ValueError(f"model_dir is {model_dir!r}, but TF_CONFIG's is {folder!r}")
            settings["model_dir"] = folder
        if session_config is None and role.cluster_spec:
            settings["session_config"] = _session_config_of(role)
        self._service = environment.get("service")
        vars(self).update({f"_{name}": value for name, value in vars(role).items()})
        self._update(settings)

    def replace(self, **kwargs: Any) -> Self:
        """A copy with other settings. One period of checkpoints takes the place of the other."""
        if unknown := [name for name in kwargs if name not in _REPLACEABLE]:
            raise ValueError(
                f"Replacing {unknown[0]} is not supported, only {', '.join(sorted(_REPLACEABLE))}"
            )
        periods = ("save_checkpoints_steps", "save_checkpoints_secs")
        if any(kwargs.get(name) is not None for name in periods):
            kwargs = dict.fromkeys(periods) | kwargs
        changed = copy.deepcopy(self)
        changed._update(kwargs)
        return changed

    def _update(self, settings: dict[str, Any]) -> None:
        for name, value in settings.items():
            if value is not None:
                value = os.fsdecode(value) if name == "model_dir" else value
                _check(name, value)
            setattr(self, f"_{name}", value)
        if None not in (self.save_checkpoints_steps, self.save_checkpoints_secs):
            raise ValueError("Give save_checkpoints_steps or save_checkpoints_secs, not both")
