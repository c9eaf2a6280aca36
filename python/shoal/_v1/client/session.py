"""Sessions, which run the steps of a graph."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable
from typing import Any, Self

from shoal import _core
from shoal._v1.client import config as configs
from shoal._v1.client.devices import DeviceAttributes
from shoal._v1.client.layout import lay_out
from shoal._v1.framework import defaults
from shoal._v1.framework.errors import OpError
from shoal._v1.framework.graph import Graph, get_default_graph

# A program that builds new fetches for every step would otherwise keep them all.
_MAX_PREPARED_STEPS = 1024


def _text(name: str | bytes | None) -> str:
    if not isinstance(name, (str, bytes, type(None))):
        raise TypeError(f"expected a string, not {name!r}")
    return name.decode() if isinstance(name, bytes) else name or ""


def _as_dict(feed_dict: Any) -> Any:
    if feed_dict is None or type(feed_dict) is dict:
        return feed_dict
    return dict(feed_dict.items()) if feed_dict else None


def _as_list(elements: Any) -> list[Any]:
    return list(elements) if isinstance(elements, (list, tuple)) else [elements]


# The keys that lead to one of a step's results.
_Path = tuple[object, ...]


class _WatchedStep:
    """A step that shows some of its results to a watcher."""

    def __init__(
        self, step: _core.Step, paths: list[_Path], see: Callable[[list[Any]], None]
    ) -> None:
        self._step, self._paths, self._see = step, paths, see

    def run(self, fetches: Any, values: Any) -> Any:
        return self._show(self._step.run(fetches, values))

    def run_with_options(self, *arguments: Any) -> tuple[Any, bytes]:
        result, metadata = self._step.run_with_options(*arguments)
        return self._show(result), metadata

    def _show(self, result: Any) -> Any:
        self._see([functools.reduce(operator.getitem, path, result) for path in self._paths])
        return result


_Step = _core.Step | _WatchedStep


class Session:
    """Runs steps of a graph on a cluster or, with no target, in this process.

    Steps may overlap, from any number of threads. A failed step leaves the session usable.
    """

    _session: _core.Session | None = None
    _places_pruned_graph = False
    _watcher: tuple[Callable[[Any], list[_Path]], Callable[[list[Any]], None]] | None = None

    def __init__(self, target: Any = "", graph: Graph | None = None, config: Any = None) -> None:
        if graph is not None and not isinstance(graph, Graph):
            raise TypeError(f"graph must be a tf.Graph, not {graph!r}")
        self._graph = graph or get_default_graph()
        self._target = _text(target)
        self._config = config
        self._steps: dict[tuple[Any, ...], _Step] = {}
        self._entered: contextlib.ExitStack | None = None
        options = configs.session_options(config)
        options.place_pruned_graph |= self._places_pruned_graph
        self._session = _core.Session(self._graph, self._target, options)

    @property
    def graph(self) -> Graph:
        return self._graph

    @property
    def graph_def(self) -> Any:
        return self._graph.as_graph_def()

    @property
    def sess_str(self) -> str:
        return self._target

    @property
    def _closed(self) -> bool:
        return self._session is None

    def _open_session(self) -> _core.Session:
        session = self._session
        if session is None:
            raise RuntimeError("Attempted to use a closed Session.")
        return session

    def _watch_results(
        self, find: Callable[[Any], list[_Path]], see: Callable[[list[Any]], None]
    ) -> None:
        """After each step, `see` gets the results that `find` has picked among its fetches."""
        self._watcher = find, see
        self._steps.clear()

    def _prepare(self, fetches: Any, feed_keys: Any) -> _Step:
        session = self._open_session()
        if self._graph.version == 0:
            raise RuntimeError("The Session graph is empty. Add operations before calling run().")
        step = session.prepare(lay_out(self._graph, fetches, feed_keys))
        if self._watcher is not None and (paths := self._watcher[0](fetches)):
            return _WatchedStep(step, paths, self._watcher[1])
        return step

    def _remember(self, key: tuple[Any, ...], fetches: Any, feed_dict: Any) -> _Step:
        step = self._prepare(fetches, feed_dict or ())
        if len(self._steps) >= _MAX_PREPARED_STEPS:
            self._steps.clear()
        self._steps[key] = step
        return step

    def _blame(self, error: OpError) -> None:
        if error._node_name:
            error._op = self._graph._find_operation(error._node_name)

    def _run_with_options(
        self, step: _Step, fetches: Any, values: Any, options: Any, run_metadata: Any
    ) -> Any:
        result, metadata = step.run_with_options(fetches, values, *configs.run_options(options))
        if run_metadata is not None:
            run_metadata.ParseFromString(metadata)
        return result

    def run(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        """Computes `fetches`, with each key of `feed_dict` replaced by its value.

        `fetches` is a tensor, a variable, an operation or the name of one, or any nesting of lists,
        tuples and dicts of those. The result has the same structure, with None for an operation.
        """
        if feed_dict is not None and type(feed_dict) is not dict:
            feed_dict = _as_dict(feed_dict)
        key = _core.step_key(fetches, feed_dict)
        try:
            step = self._steps.get(key)
        except TypeError:  # Something unhashable, which preparing the step will name.
            step = None
        try:
            step = step or self._remember(key, fetches, feed_dict)
            if options is None and run_metadata is None:
                return step.run(fetches, feed_dict)
            return self._run_with_options(step, fetches, feed_dict, options, run_metadata)
        except OpError as error:
            self._blame(error)
            raise

    def make_callable(
        self, fetches: Any, feed_list: Any = None, accept_options: bool = False
    ) -> Callable[..., Any]:
        """A function that takes a value for each of `feed_list` and returns what `run` would."""
        if not isinstance(feed_list, (list, tuple, type(None))):
            raise TypeError(f"feed_list must be a list or a tuple, not {feed_list!r}")
        count = len(feed_list or ())
        step = self._prepare(fetches, feed_list or ())

        def call(*values: Any, options: Any = None, run_metadata: Any = None) -> Any:
            self._open_session()
            if len(values) != count:
                raise TypeError(f"this callable takes {count} values, not {len(values)}")
            try:
                if options is None and run_metadata is None:
                    return step.run(fetches, values)
                return self._run_with_options(step, fetches, values, options, run_metadata)
            except OpError as error:
                self._blame(error)
                raise

        return call

    def partial_run_setup(self, fetches: Any, feeds: Any = None) -> Any:
        """Starts one step that `partial_run` feeds and fetches in stages, and gives its handle."""
        keys = () if feeds is None else _as_list(feeds)
        layout = lay_out(self._graph, fetches, keys, echo_feeds=False)
        return self._open_session().start_partial_run(layout)

    def partial_run(self, handle: Any, fetches: Any, feed_dict: Any = None) -> Any:
        self._open_session()
        if not isinstance(handle, _core.PartialRun):
            raise TypeError(f"handle must come from partial_run_setup, not be {handle!r}")
        feed_dict = _as_dict(feed_dict)
        layout = lay_out(self._graph, fetches, feed_dict or (), echo_feeds=False)
        try:
            return handle.prepare(layout).run(fetches, feed_dict)
        except OpError as error:
            self._blame(error)
            raise

    def list_devices(self) -> list[DeviceAttributes]:
        return [DeviceAttributes(info) for info in self._open_session().list_devices()]

    def close(self) -> None:
        """Cancels the running steps. Shared variables and queues stay on their tasks."""
        session, self._session = self._session, None
        if session is not None:
            session.close()
            self._steps.clear()

    @staticmethod
    def reset(target: Any, containers: Any = None, config: Any = None) -> None:
        """Clears `containers`, or the default one, on each task. Ends the target's sessions."""
        names = [_text(container) for container in containers or ()]
        _core.Session.reset(_text(target), names, configs.session_options(config))

    def as_default(self) -> contextlib.AbstractContextManager[Self]:
        return defaults.pushed(defaults.stacks.sessions, self)

    def _make_default(self, graph_too: bool) -> None:
        if self._entered is not None:
            raise RuntimeError("a Session can be entered only once; use `as_default()` inside")
        self._entered = contextlib.ExitStack()
        if graph_too:
            self._entered.enter_context(self._graph.as_default())
        self._entered.enter_context(self.as_default())

    def _stop_being_default(self) -> None:
        entered, self._entered = self._entered, None
        if entered is not None:
            entered.close()

    def __enter__(self) -> Self:
        self._make_default(graph_too=True)
        return self

    def __exit__(self, *failure: object) -> None:
        self._stop_being_default()
        self.close()

    def __del__(self) -> None:
        # Closing here, and not in the binding's destructor, lets other threads run meanwhile.
        if self._session is not None:
            self._session.close()


class InteractiveSession(Session):
    """A session that is the default from its creation until it is closed.

    A node that cannot be placed fails only the steps that need it.
    """

    _places_pruned_graph = True

    def __init__(self, target: Any = "", graph: Graph | None = None, config: Any = None) -> None:
        super().__init__(target, graph, config)
        self._make_default(graph_too=graph is not None)

    def __enter__(self) -> Self:
        return self

    def close(self) -> None:
        super().close()
        self._stop_being_default()
