"""The interface of hooks, and a step run with them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from shoal._v1.client.session import Session
from shoal._v1.train.coordinator import Coordinator
from shoal._wire.config_pb2 import RunOptions
from shoal._wire.trace_pb2 import RunMetadata

Feeds = Mapping[Any, Any]


class SessionRunArgs(NamedTuple):
    """What the caller asked of a step, or what a hook adds to it."""

    fetches: Any
    feed_dict: Feeds | None = None
    options: RunOptions | None = None


class SessionRunValues(NamedTuple):
    """`results` has the structure of the fetches that the hook asked for."""

    results: Any
    options: RunOptions
    run_metadata: RunMetadata


class SessionRunContext:
    """One step as a hook sees it. Steps run on `session` bypass the hooks."""

    def __init__(self, original_args: SessionRunArgs, session: Session) -> None:
        self.original_args = original_args
        self.session = session
        self.stop_requested = False

    def request_stop(self) -> None:
        self.stop_requested = True


class SessionRunHook:
    """Takes part in the life of a MonitoredSession. Override what you need."""

    def begin(self) -> None:
        """Called once, while the graph can still be changed."""

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        """Called when the model is ready, and again after each recovery."""

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        """May return fetches, feeds and options to add to the step."""
        return None

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        """Called after each step that succeeded."""

    def end(self, session: Session) -> None:
        """Called before the session closes, unless a failure closes it."""


def watches_steps(hook: SessionRunHook) -> bool:
    """False for a hook that steps can skip, because it overrides neither of their calls."""
    return any(
        getattr(getattr(hook, call), "__func__", None) is not getattr(SessionRunHook, call)
        for call in ("before_run", "after_run")
    )


def _joined_feeds(feeds: Feeds | None, more: Feeds) -> Feeds:
    if not feeds:
        return more
    if twice := feeds.keys() & more.keys():
        names = sorted(getattr(key, "name", str(key)) for key in twice)
        raise RuntimeError(
            f"Same tensor is fed by a hook and by another hook or the caller: {names}"
        )
    return {**feeds, **more}


def _joined_options(options: RunOptions | None, more: RunOptions) -> RunOptions:
    if options is None:
        return more
    joined = RunOptions()
    joined.CopyFrom(options)
    joined.MergeFrom(more)
    joined.trace_level = max(options.trace_level, more.trace_level)
    joined.timeout_in_ms = max(options.timeout_in_ms, more.timeout_in_ms)
    return joined


def run_with_hooks(
    hooks: Sequence[SessionRunHook],
    context: SessionRunContext,
    metadata: RunMetadata | None,
) -> Any:
    """Runs the context's step and the hooks' additions as one, and returns the caller's part."""
    own_fetches, feeds, options = context.original_args
    fetches = [own_fetches]
    places = []  # Of each hook's fetches; 0 if it has none.
    for hook in hooks:
        request = hook.before_run(context)
        place = 0
        if request is not None:
            if request.fetches is not None:
                place = len(fetches)
                fetches.append(request.fetches)
            if request.feed_dict:
                feeds = _joined_feeds(feeds, request.feed_dict)
            if request.options is not None:
                options = _joined_options(options, request.options)
        places.append(place)

    if options is None and metadata is None:  # Spares the plain step both messages' encoding.
        results = context.session.run(fetches, feeds)
    else:
        metadata = RunMetadata() if metadata is None else metadata
        results = context.session.run(fetches, feeds, options, metadata)
    options = RunOptions() if options is None else options
    metadata = RunMetadata() if metadata is None else metadata

    for hook, place in zip(hooks, places, strict=True):
        hook.after_run(
            context,
            SessionRunValues(results[place] if place else None, options, metadata),
        )
    return results[0]
