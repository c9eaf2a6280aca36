"""The variable scope that is open, and the settings that it hands to new variables."""

from __future__ import annotations

import threading
from typing import Any

from shoal._v1.framework.graph import get_default_graph
from shoal._v1.variables.scope_names import ScopeNames

_resources_by_default = False


class OpenScopes(threading.local):
    """One thread's variable scopes in one graph."""

    def __init__(self) -> None:
        self.current: Any = None
        self.names = ScopeNames()


def open_scopes() -> OpenScopes:
    scopes: OpenScopes = get_default_graph()._extension(OpenScopes)
    return scopes


def uses_resources() -> bool:
    """Whether a new variable that does not say otherwise is a resource."""
    chosen = getattr(open_scopes().current, "use_resource", None)
    return _resources_by_default if chosen is None else bool(chosen)


def enable_resource_variables() -> None:
    global _resources_by_default
    _resources_by_default = True


def disable_resource_variables() -> None:
    global _resources_by_default
    _resources_by_default = False


def resource_variables_enabled() -> bool:
    return _resources_by_default
