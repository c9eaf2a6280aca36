"""Graphs and meta graphs as files, in binary or as text."""

import os
from typing import TypeVar

from google.protobuf import text_format
from google.protobuf.message import DecodeError, Message

from shoal import _core
from shoal._v1.framework import errors
from shoal._v1.framework.graph import Graph
from shoal._v1.storage import gfile
from shoal._v1.storage.paths import Path

_M = TypeVar("_M", bound=Message)


def write_graph(
    graph_or_graph_def: Graph | Message, logdir: Path, name: str, as_text: bool = True
) -> str:
    """Writes the file atomically, creating `logdir` if need be, and returns its path."""
    given = graph_or_graph_def
    if isinstance(given, Graph):
        contents = given._as_text() if as_text else given._encode(False)
    elif as_text:
        contents = text_format.MessageToString(given).encode()
    else:
        contents = given.SerializeToString(deterministic=True)
    gfile.makedirs(logdir)
    path = gfile.join(logdir, name)
    _core.replace_file(os.fsencode(path), contents)
    return path


def read_message(path: Path, message_class: type[_M]) -> _M:
    """Raises OSError if there is no such file, and DataLossError if it does not parse."""
    if not gfile.exists(path):
        raise FileNotFoundError(f"there is no file '{os.fsdecode(path)}'")
    with gfile.GFile(path, "rb") as file:
        contents = file.read()
    try:
        return message_class.FromString(contents)
    except DecodeError:
        pass
    try:
        # Stock releases write fields that mean nothing to Shoal.
        text = contents.decode("utf-8-sig")
        return text_format.Parse(text, message_class(), allow_unknown_field=True)
    except (UnicodeDecodeError, text_format.ParseError):
        raise errors.DataLossError(
            None, None, f"'{os.fsdecode(path)}' is damaged, cut off, or no {message_class.__name__}"
        ) from None
