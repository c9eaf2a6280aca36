"""Turns a checkpoint and a graph for predictions into a SavedModel."""

import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from shoal._v1.client.session import Session
from shoal._v1.estimator.export.outputs import ExportOutput
from shoal._v1.estimator.export.receivers import ServingInputReceiver, TensorServingInputReceiver
from shoal._v1.framework import errors
from shoal._v1.framework.graph import Graph, GraphKeys, as_operation
from shoal._v1.platform import logging
from shoal._v1.saved_model import constants
from shoal._v1.saved_model.builder import SavedModelBuilder
from shoal._v1.saved_model.signatures import is_valid_signature
from shoal._v1.storage.paths import Path
from shoal._v1.storage.saver import Saver
from shoal._v1.train.scaffold import Scaffold
from shoal._wire.meta_graph_pb2 import SignatureDef


class Exported(NamedTuple):
    """The parts of a graph that an export needs. Of the scaffold, only saver and local_init_op."""

    receiver: ServingInputReceiver | TensorServingInputReceiver
    export_outputs: Mapping[str, ExportOutput]
    scaffold: Scaffold | None = None


def _signatures(exported: Exported) -> dict[str, SignatureDef]:
    """One for each output and each set of inputs, if a server can serve the two together."""
    receiver = exported.receiver
    inputs = {"": receiver.receiver_tensors}
    inputs |= {f"{name}:": x for name, x in (receiver.receiver_tensors_alternatives or {}).items()}
    found = {}
    for prefix, tensors in inputs.items():
        for key, output in exported.export_outputs.items():
            try:
                signature = output.as_signature_def(tensors)
            except ValueError as error:
                logging.info("The export leaves out the signature '%s%s': %s", prefix, key, error)
                continue
            if is_valid_signature(signature):
                found[f"{prefix}{key}"] = signature
            else:
                logging.info("The export leaves out the invalid signature '%s%s'", prefix, key)
    if (default := constants.DEFAULT_SERVING_SIGNATURE_DEF_KEY) not in found:
        logging.warning("The export has no signature '%s', only %s", default, sorted(found))
    return found


def export_graph(
    export_dir_base: Path,
    build: Callable[[], Exported],
    checkpoint_path: Path,
    *,
    assets_extra: Mapping[Any, Path] | None = None,
    as_text: bool = False,
    strip_default_attrs: bool = True,
    config: Any = None,
) -> bytes:
    """Calls `build` in a new graph, and exports that with the checkpoint's values.

    Returns the export's folder in `export_dir_base`, which is named by its time. Raises ValueError
    if the checkpoint lacks one of the graph's variables.
    """
    with Graph().as_default() as graph:
        exported = build()
        signatures = _signatures(exported)
        scaffold = exported.scaffold or Scaffold()
        init_op = scaffold.local_init_op
        init_op = as_operation(Scaffold.default_local_init_op() if init_op is None else init_op)
        saver = scaffold.saver or Saver(sharded=True, allow_empty=True)
        saver.build()
        with Session(config=config) as session:
            try:
                saver.restore(session, checkpoint_path)
            except errors.NotFoundError as error:
                raise ValueError(
                    f"the checkpoint '{os.fsdecode(checkpoint_path)}' lacks a variable of the "
                    f"graph to export: {error.message}"
                ) from error
            builder = SavedModelBuilder._of_next_version(export_dir_base)
            with builder._discarded_on_failure():
                builder.add_meta_graph_and_variables(
                    session,
                    [constants.SERVING],
                    signatures,
                    graph.get_collection(GraphKeys.ASSET_FILEPATHS),
                    clear_devices=True,
                    main_op=init_op,
                    strip_default_attrs=strip_default_attrs,
                    saver=saver,
                )
                for name, source in (assets_extra or {}).items():
                    builder._export.add_extra_asset(os.fsencode(name), os.fsencode(source))
                return os.path.dirname(builder.save(as_text))
