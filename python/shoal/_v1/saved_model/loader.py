"""Loads SavedModels."""

import os
from collections.abc import Iterable
from typing import Any

from shoal import _core
from shoal._v1.framework import errors
from shoal._v1.saved_model import constants
from shoal._v1.saved_model.builder import LoadedAssets
from shoal._v1.storage import gfile
from shoal._v1.storage.paths import Path
from shoal._v1.train.meta_graph_import import import_with_nodes
from shoal._wire.meta_graph_pb2 import MetaGraphDef, SavedModel


def maybe_saved_model_directory(export_dir: Path) -> bool:
    """Whether it has a model file, which says nothing of that file's state."""
    names = constants.SAVED_MODEL_FILENAME_PB, constants.SAVED_MODEL_FILENAME_PBTXT
    return any(gfile.exists(os.path.join(os.fsdecode(export_dir), name)) for name in names)


def parse_saved_model(export_dir: Path) -> SavedModel:
    """The message with all of the export's graphs. Raises OSError as `load` does."""
    try:
        return SavedModel.FromString(_core.read_saved_model(os.fsencode(export_dir)))
    except (errors.NotFoundError, errors.DataLossError) as error:
        raise OSError(error.message) from None


def _read(export_dir: Path, tags: Iterable[str]) -> _core.StoredModel:
    try:
        return _core.read_stored_model(os.fsencode(export_dir), list(tags))
    except (errors.NotFoundError, errors.DataLossError) as error:
        raise OSError(error.message) from None
    except errors.FailedPreconditionError as error:
        raise RuntimeError(error.message) from None


def load(
    sess: Any,
    tags: Iterable[str],
    export_dir: Path,
    import_scope: str | None = None,
    **saver_kwargs: Any,
) -> MetaGraphDef:
    """Adds the graph with just these tags to the session's, restores it and runs its init op.

    `saver_kwargs` are for import_meta_graph. Raises OSError if a file is missing or the model file
    is damaged, and RuntimeError if no graph has the tags.
    """
    model = _read(export_dir, tags)
    meta_graph = MetaGraphDef.FromString(model.meta_graph)
    meta_graph.graph_def.ParseFromString(model.graph)
    with sess.graph.as_default():
        try:
            nodes, saver = import_with_nodes(meta_graph, import_scope=import_scope, **saver_kwargs)
        except ValueError as error:
            raise ValueError(f"cannot load '{model.path}': {error}") from None
        except errors.OpError as error:
            raise type(error)(None, None, f"cannot load '{model.path}': {error.message}") from None
        if saver is not None:
            default = constants.VARIABLES_DIRECTORY, constants.VARIABLES_FILENAME
            saver.restore(sess, model.checkpoint or os.path.join(os.fsdecode(export_dir), *default))
    assets = {nodes[tensor]: os.fsencode(path) for tensor, path in model.assets}
    sess.graph._extension(LoadedAssets).update(assets)
    if model.init_op:
        sess.run(nodes[model.init_op], assets)
    return meta_graph
