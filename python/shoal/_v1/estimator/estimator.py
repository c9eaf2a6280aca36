"""Estimator, which builds a new graph for each call, and keeps its model in checkpoints."""

from __future__ import annotations

import contextlib
import copy
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

from shoal._v1.estimator import evaluation, fitting
from shoal._v1.estimator.calling import call_with, check_parameters, fn_args
from shoal._v1.estimator.export.writer import Exported, export_graph
from shoal._v1.estimator.feeding import parse_input_fn_result
from shoal._v1.estimator.results import Results
from shoal._v1.estimator.run_config import RunConfig, get_default_session_config
from shoal._v1.estimator.spec import EstimatorSpec, ModeKeys, for_mode, tuple_of
from shoal._v1.estimator.warm_starting import WarmStartSettings, as_settings
from shoal._v1.framework.graph import Graph, GraphKeys, get_default_graph
from shoal._v1.platform import logging
from shoal._v1.storage.checkpoint_reader import list_variables, load_variable, resolve_checkpoint
from shoal._v1.storage.checkpoint_state import latest_checkpoint
from shoal._v1.storage.paths import Path, resolve_path
from shoal._v1.storage.vocabulary_warm_start import warm_start
from shoal._v1.train.checkpoint_hook import CheckpointSaverListener
from shoal._v1.train.control_hooks import StopAtStepHook
from shoal._v1.train.monitored import MonitoredSession
from shoal._v1.train.run_hook import SessionRunHook
from shoal._v1.train.scaffold import ChiefSessionCreator, Scaffold
from shoal._v1.train.step import create_global_step

InputFn = Callable[..., Any]
Hooks = Iterable[SessionRunHook] | None

_MODEL_FN_PARAMETERS = ("features", "labels", "mode", "params", "config")


def check_steps(name: str, steps: float | None) -> None:
    if steps is not None and steps <= 0:
        raise ValueError(f"Must specify {name} > 0, or None for no limit, not {steps}")


def saved_step(checkpoint: str | None) -> int:
    """The global step in a checkpoint, or 0 if there is none."""
    return int(load_variable(checkpoint, GraphKeys.GLOBAL_STEP)) if checkpoint else 0


def _with_folder(config: RunConfig, model_dir: Path | None) -> RunConfig:
    folder = config.model_dir if model_dir is None else os.fsdecode(model_dir)
    if config.model_dir not in (None, folder):
        raise ValueError(f"model_dir is {folder!r}, but the RunConfig's is {config.model_dir!r}")
    if folder is None:
        folder = tempfile.mkdtemp()
        logging.warning("Using temporary folder as model directory: %s", folder)
    resolve_path(folder)  # Refuses a store that Shoal lacks, before any work is done.
    session_config = config.session_config or get_default_session_config()
    return RunConfig.replace(config, model_dir=folder, session_config=session_config)


class Estimator:
    """`model_fn` takes `features` and any of `labels`, `mode`, `params` and `config`.

    An `input_fn` takes any of `mode`, `params` and `config`, and returns features, a pair of
    features and labels, or a dataset of either. `warm_start_from` counts only while `model_dir` has
    no checkpoint.
    """

    def __init__(
        self,
        model_fn: Callable[..., EstimatorSpec],
        model_dir: Path | None = None,
        config: RunConfig | None = None,
        params: Any = None,
        warm_start_from: Path | WarmStartSettings | None = None,
    ) -> None:
        required = ["features"] if params is None else ["features", "params"]
        check_parameters("model_fn", model_fn, _MODEL_FN_PARAMETERS, required)
        if config is not None and not isinstance(config, RunConfig):
            raise ValueError(f"config must be a RunConfig, not {config!r}")
        self._warm_start_settings = as_settings(warm_start_from)
        self._config = _with_folder(config or RunConfig(), model_dir)
        self._model_dir = str(self._config.model_dir)
        self._session_config = self._config.session_config
        self._device_fn = self._config.device_fn
        self._model_fn = model_fn
        self._params: Any = copy.deepcopy({} if params is None else params)

    @property
    def model_dir(self) -> str:
        return self._model_dir

    @property
    def config(self) -> RunConfig:
        return copy.deepcopy(self._config)

    @property
    def params(self) -> Any:
        return copy.deepcopy(self._params)

    @property
    def model_fn(self) -> Callable[[Any, Any, str, RunConfig], EstimatorSpec]:
        """The model as a function of `features`, `labels`, `mode` and `config`."""

        def model_fn(features: Any, labels: Any, mode: str, config: RunConfig) -> EstimatorSpec:
            return self._call_model_fn(features, labels, mode, config)

        return model_fn

    def latest_checkpoint(self) -> str | None:
        return latest_checkpoint(self._model_dir)

    def eval_dir(self, name: str | None = None) -> str:
        """Where the evaluations called `name` are recorded."""
        return os.path.join(self._model_dir, f"eval_{name}" if name else "eval")

    def get_variable_names(self) -> list[str]:
        return [name for name, _ in list_variables(self._trained_checkpoint())]

    def get_variable_value(self, name: str) -> Any:
        return load_variable(self._trained_checkpoint(), name)

    def train(
        self,
        input_fn: InputFn,
        hooks: Hooks = None,
        steps: int | None = None,
        max_steps: int | None = None,
        saving_listeners: Iterable[CheckpointSaverListener] | None = None,
    ) -> Self:
        """Takes `steps` more, or goes on to the global step `max_steps`, or to the input's end."""
        if steps is not None and max_steps is not None:
            raise ValueError("Give steps or max_steps, not both")
        check_steps("steps", steps)
        check_steps("max_steps", max_steps)
        all_hooks = list(tuple_of(SessionRunHook, "hooks", hooks))
        listeners = tuple_of(CheckpointSaverListener, "saving_listeners", saving_listeners)
        checkpoint = self.latest_checkpoint()
        if max_steps is not None and saved_step(checkpoint) >= max_steps:
            logging.info("Skipping training, since %s has reached max_steps.", checkpoint)
            return self
        if steps is not None or max_steps is not None:
            all_hooks.append(StopAtStepHook(steps, max_steps))
        with Graph().as_default() as graph, graph.device(fitting.device_function(self._config)):
            spec, input_hooks = self._build(input_fn, ModeKeys.TRAIN)
            if self._config.is_chief and checkpoint is None:
                self._warm_start()
            fitting.fit(
                spec, self._config, self._session_config, all_hooks + input_hooks, listeners
            )
        return self

    def evaluate(
        self,
        input_fn: InputFn,
        steps: int | None = None,
        hooks: Hooks = None,
        checkpoint_path: Path | None = None,
        name: str | None = None,
    ) -> Results:
        """Returns each metric, the mean `loss` of the batches, and the `global_step`."""
        check_steps("steps", steps)
        checkpoint = self._checkpoint(checkpoint_path)
        with Graph().as_default():
            prepared = self._build_evaluation(input_fn, hooks)
            creator = self._session_creator(prepared.scaffold, checkpoint)
        return prepared.run(creator, steps, self.eval_dir(name), checkpoint)

    def predict(
        self,
        input_fn: InputFn,
        predict_keys: str | Iterable[str] | None = None,
        hooks: Hooks = None,
        checkpoint_path: Path | None = None,
        yield_single_examples: bool = True,
    ) -> Iterator[Any]:
        """Yields the predictions of each example, or of each batch, until the input ends."""
        given_hooks = tuple_of(SessionRunHook, "hooks", hooks)
        checkpoint = self._checkpoint(checkpoint_path)
        with Graph().as_default() as graph:
            spec, input_hooks = self._build(input_fn, ModeKeys.PREDICT)
            predictions = evaluation.chosen_predictions(spec.predictions, predict_keys)
            creator = self._session_creator(spec.scaffold, checkpoint)
            sess = MonitoredSession(creator, [*input_hooks, *given_hooks, *spec.prediction_hooks])
        for batch in evaluation.batches(graph, sess, predictions):
            yield from evaluation.examples(batch) if yield_single_examples else [batch]

    def export_saved_model(
        self,
        export_dir_base: Path,
        serving_input_receiver_fn: Callable[[], Any],
        assets_extra: Mapping[str, Path] | None = None,
        as_text: bool = False,
        checkpoint_path: Path | None = None,
        experimental_mode: str = ModeKeys.PREDICT,
    ) -> bytes:
        """Writes a SavedModel into a new folder of `export_dir_base`, and returns that folder."""
        if experimental_mode != ModeKeys.PREDICT:
            raise NotImplementedError(f"Shoal cannot export the mode {experimental_mode!r}")
        return self.export_savedmodel(
            export_dir_base, serving_input_receiver_fn, assets_extra, as_text, checkpoint_path, True
        )

    def export_savedmodel(
        self,
        export_dir_base: Path,
        serving_input_receiver_fn: Callable[[], Any],
        assets_extra: Mapping[str, Path] | None = None,
        as_text: bool = False,
        checkpoint_path: Path | None = None,
        strip_default_attrs: bool = False,
    ) -> bytes:
        """The older spelling of export_saved_model, which keeps default attrs."""
        if not callable(serving_input_receiver_fn):
            raise ValueError(
                f"serving_input_receiver_fn must be a function, not {serving_input_receiver_fn!r}"
            )

        def build() -> Exported:
            self._begin_graph()
            receiver = serving_input_receiver_fn()
            if not hasattr(receiver, "receiver_tensors"):
                raise ValueError(
                    f"serving_input_receiver_fn must return a ServingInputReceiver: {receiver!r}"
                )
            spec = self._call_model_fn(receiver.features, None, ModeKeys.PREDICT, self.config)
            return Exported(receiver, spec.export_outputs, spec.scaffold)

        with self._checkpoint_to_export(checkpoint_path, build) as checkpoint:
            return export_graph(
                export_dir_base,
                build,
                checkpoint,
                assets_extra=assets_extra,
                as_text=as_text,
                strip_default_attrs=strip_default_attrs,
                config=self._session_config,
            )

    def experimental_export_all_saved_models(
        self,
        export_dir_base: Path,
        input_receiver_fn_map: Mapping[str, Callable[[], Any]],
        assets_extra: Mapping[str, Path] | None = None,
        as_text: bool = False,
        checkpoint_path: Path | None = None,
    ) -> bytes:
        """The map may have only the mode PREDICT."""
        if (modes := list(input_receiver_fn_map)) != [ModeKeys.PREDICT]:
            raise NotImplementedError(f"Shoal exports the mode PREDICT alone, not {modes}")
        receiver_fn = input_receiver_fn_map[ModeKeys.PREDICT]
        return self.export_saved_model(
            export_dir_base, receiver_fn, assets_extra, as_text, checkpoint_path
        )

    def _checkpoint(self, path: Path | None) -> str | None:
        return resolve_checkpoint(path) if path else self.latest_checkpoint()

    def _trained_checkpoint(self) -> str:
        if (checkpoint := self.latest_checkpoint()) is None:
            raise ValueError(f"Could not find trained model in model_dir: {self._model_dir}")
        return checkpoint

    @contextlib.contextmanager
    def _checkpoint_to_export(
        self, path: Path | None, build: Callable[[], Exported]
    ) -> Iterator[str]:
        """A model that has only a warm start is saved for the purpose."""
        if (checkpoint := self._checkpoint(path)) or self._warm_start_settings is None:
            yield checkpoint or self._trained_checkpoint()
            return
        with tempfile.TemporaryDirectory() as folder:
            with Graph().as_default():
                scaffold = build().scaffold or Scaffold()
                with self._session_creator(scaffold, None).create_session() as sess:
                    assert scaffold.saver is not None
                    scaffold.saver.save(sess, checkpoint := os.path.join(folder, "model.ckpt"))
            yield checkpoint

    def _begin_graph(self) -> None:
        get_default_graph().seed = self._config.tf_random_seed
        create_global_step()

    def _build(self, input_fn: InputFn, mode: str) -> tuple[EstimatorSpec, list[SessionRunHook]]:
        """Fills the default graph. The hooks are those that its input needs."""
        self._begin_graph()
        features, labels, hooks = parse_input_fn_result(self._call_input_fn(input_fn, mode))
        labels = None if mode == ModeKeys.PREDICT else labels
        return self._call_model_fn(features, labels, mode, self.config), hooks

    def _build_evaluation(self, input_fn: InputFn, hooks: Hooks) -> evaluation.Evaluation:
        given_hooks = tuple_of(SessionRunHook, "hooks", hooks)
        spec, input_hooks = self._build(input_fn, ModeKeys.EVAL)
        return evaluation.Evaluation(spec, [*input_hooks, *given_hooks])

    def _call_input_fn(self, input_fn: InputFn, mode: str) -> Any:
        if not callable(input_fn):
            raise TypeError(f"input_fn must be a function that builds the input, not {input_fn!r}")
        with get_default_graph().device("/cpu:0"):
            return call_with(input_fn, mode=mode, params=self.params, config=self.config)

    def _call_model_fn(
        self, features: Any, labels: Any, mode: str, config: RunConfig
    ) -> EstimatorSpec:
        if labels is not None and "labels" not in fn_args(self._model_fn):
            raise ValueError("input_fn gives labels, but model_fn has no parameter `labels`")
        given = {"features": features, "labels": labels, "params": self.params, "config": config}
        try:
            spec = call_with(self._model_fn, mode=mode, **given)
        except KeyError as error:
            _explain_missing_key(error, given, mode)
            raise
        if not isinstance(spec, EstimatorSpec):
            raise ValueError(
                f"model_fn must return an EstimatorSpec, but in the mode {mode!r} returned {spec!r}"
            )
        return for_mode(spec, mode)

    def _warm_start(self) -> None:
        if self._warm_start_settings is not None:
            logging.info("Warm-starting with %s", self._warm_start_settings)
            warm_start(*self._warm_start_settings)

    def _session_creator(self, scaffold: Scaffold, checkpoint: str | None) -> ChiefSessionCreator:
        """For a copy of the model, apart from the one that a cluster may be training."""
        if checkpoint is None:
            if self._warm_start_settings is None:
                logging.warning("%s has no checkpoint, so the model is untrained.", self._model_dir)
            self._warm_start()
        master = self._config.evaluation_master
        return ChiefSessionCreator(scaffold, master, self._session_config, None, checkpoint)


def _explain_missing_key(error: KeyError, given: Mapping[str, Any], mode: str) -> None:
    """Raises a KeyError that lists what model_fn was given, if the key is in none of it."""
    dicts = {name: list(value) for name, value in given.items() if isinstance(value, Mapping)}
    key = error.args[0] if error.args else None
    if isinstance(key, str) and dicts and not any(key in keys for keys in dicts.values()):
        listing = "; ".join(f"{name} has {keys}" for name, keys in dicts.items() if keys)
        raise KeyError(
            f"model_fn asked for {key!r}, which it was not given in the mode {mode!r}: {listing}"
        ) from error
