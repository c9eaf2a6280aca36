"""Writes SavedModels."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from shoal import _core
from shoal._v1.framework import dtypes, errors
from shoal._v1.framework.convert import make_ndarray
from shoal._v1.framework.graph import GraphKeys, get_default_graph
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.saved_model import constants
from shoal._v1.saved_model.signatures import predict_signature_def
from shoal._v1.storage.meta_graph import export_meta_graph
from shoal._v1.storage.paths import Path
from shoal._v1.storage.saver import Saver
from shoal._wire.meta_graph_pb2 import (
    AssetFileDef,
    MetaGraphDef,
    SavedModel,
    SignatureDef,
    TensorInfo,
)

Signatures = Mapping[str, SignatureDef]

_ASSET_TYPE = "type.googleapis.com/tensorflow.AssetFileDef"
_INIT_KEYS = (constants.MAIN_OP_KEY, constants.LEGACY_INIT_OP_KEY)


class LoadedAssets(dict[Tensor, bytes]):
    """Where the assets of the models that a graph has loaded are. Its next export has them too."""


def _check_signatures(signatures: Signatures) -> None:
    for name, signature in signatures.items():
        if name in (constants.INIT_OP_SIGNATURE_KEY, constants.TRAIN_OP_SIGNATURE_KEY):
            raise KeyError(f"the signature key '{name}' is reserved")
        for key, info in (*signature.inputs.items(), *signature.outputs.items()):
            if info.WhichOneof("encoding") is None or not info.dtype:
                raise AssertionError(
                    f"'{key}' of the signature '{name}' needs a tensor's name and its dtype"
                )


def _asset_path(tensor: object) -> bytes:
    if not (
        isinstance(tensor, Tensor)
        and tensor.op.type == "Const"
        and tensor.dtype is dtypes.string
        and tensor.shape.num_elements() == 1
    ):
        raise TypeError(f"an asset must be a constant that holds one path, not {tensor!r}")
    return bytes(make_ndarray(tensor.op.get_attr("value")).item())


def _check_init_op(init_op: object) -> None:
    if init_op is None:
        return
    if not isinstance(init_op, Operation):
        raise TypeError(f"main_op must be an Operation, not {init_op!r}")
    for key in _INIT_KEYS:
        if get_default_graph().get_collection(key):
            raise ValueError(f"the graph already has a main op, in its collection '{key}'")


def _require_served(
    meta_graph: MetaGraphDef, signatures: Signatures, init_op: Operation | None
) -> None:
    needed = [info.name for each in signatures.values() for info in each.outputs.values()]
    graph, kept = get_default_graph(), {node.name for node in meta_graph.graph_def.node}
    for name in [*needed, *([] if init_op is None else [init_op.name])]:
        if (node := name.partition(":")[0]) not in kept and graph._find_operation(node):
            raise ValueError(f"'{name}' does more with an embedding variable than look rows up")


class _ForServing:
    """A session in which a save takes a growing table's rows as they are, and no slots."""

    def __init__(self, sess: Any) -> None:
        self._sess, self.graph = sess, sess.graph
        saves = (op for op in self.graph.get_operations() if op.type == "ShoalSaveEmbeddings")
        self._feeds = {op.inputs[1]: True for op in saves}

    def run(self, fetches: object, feed_dict: dict[Any, Any]) -> Any:
        return self._sess.run(fetches, feed_dict | self._feeds)


class SavedModelBuilder:
    """Gathers graphs that share one set of variables. `export_dir` appears, whole, on `save`."""

    def __init__(self, export_dir: Path) -> None:
        try:
            self._start(_core.PendingExport.create(os.fsencode(export_dir)))
        except errors.AlreadyExistsError as error:
            raise AssertionError(error.message) from None

    @classmethod
    def _of_next_version(cls, base: Path) -> SavedModelBuilder:
        """The builder of an export in `base` that is named by its time."""
        builder = cls.__new__(cls)
        builder._start(_core.PendingExport.create_version(os.fsencode(base)))
        return builder

    def _start(self, export: _core.PendingExport) -> None:
        self._export = export
        self._model = SavedModel(saved_model_schema_version=constants.SAVED_MODEL_SCHEMA_VERSION)

    @contextlib.contextmanager
    def _discarded_on_failure(self) -> Iterator[None]:
        """A traceback may keep the builder, and so its temporary files, for long."""
        try:
            yield
        except BaseException:
            self._export.discard()
            raise

    def add_meta_graph_and_variables(
        self,
        sess: Any,
        tags: Iterable[str],
        signature_def_map: Signatures | None = None,
        assets_collection: Iterable[Tensor] | None = None,
        legacy_init_op: Operation | None = None,
        clear_devices: bool = False,
        main_op: Operation | None = None,
        strip_default_attrs: bool = False,
        saver: Saver | None = None,
    ) -> None:
        """Adds the first graph, which is the session's, and saves its variables."""
        if self._model.meta_graphs:
            raise AssertionError("the variables have already been saved: call add_meta_graph()")
        with sess.graph.as_default():
            meta_graph, saver = self._describe(
                tags,
                signature_def_map or {},
                assets_collection or (),
                legacy_init_op if main_op is None else main_op,
                saver,
                clear_devices=clear_devices,
                strip_default_attrs=strip_default_attrs,
            )
        prefix = self._export.variables_prefix
        saver.save(_ForServing(sess), prefix, write_meta_graph=False, write_state=False)
        self._model.meta_graphs.append(meta_graph)

    def add_meta_graph(
        self,
        tags: Iterable[str],
        signature_def_map: Signatures | None = None,
        assets_collection: Iterable[Tensor] | None = None,
        legacy_init_op: Operation | None = None,
        clear_devices: bool = False,
        main_op: Operation | None = None,
        strip_default_attrs: bool = False,
        saver: Saver | None = None,
    ) -> None:
        """Adds the default graph, whose variables must be among those that were saved."""
        if not self._model.meta_graphs:
            raise AssertionError("call add_meta_graph_and_variables() for the first graph")
        meta_graph, _ = self._describe(
            tags,
            signature_def_map or {},
            assets_collection or (),
            legacy_init_op if main_op is None else main_op,
            saver,
            clear_devices=clear_devices,
            strip_default_attrs=strip_default_attrs,
        )
        self._model.meta_graphs.append(meta_graph)

    def _describe(
        self,
        tags: Iterable[str],
        signatures: Signatures,
        assets: Iterable[Tensor],
        init_op: Operation | None,
        saver: Saver | None,
        **options: Any,
    ) -> tuple[MetaGraphDef, Saver]:
        """The default graph's meta graph, and the Saver that it names. Copies its assets."""
        _check_signatures(signatures)
        _check_init_op(init_op)
        loaded = get_default_graph()._extension(LoadedAssets)
        paths = {tensor: _asset_path(tensor) for tensor in assets if tensor not in loaded} | loaded
        saver = saver or Saver(sharded=True, allow_empty=True)
        # A graph that was itself loaded lists the assets of that export.
        keys = set(get_default_graph().get_all_collection_keys()) - {constants.ASSETS_KEY}
        meta_graph = export_meta_graph(
            saver_def=saver.saver_def, collection_list=keys, for_serving=True, **options
        )
        _require_served(meta_graph, signatures, init_op)
        meta_graph.meta_info_def.tags.extend(tags)
        for key, signature in signatures.items():
            meta_graph.signature_def[key].ParseFromString(signature.SerializeToString())
        if init_op is not None:
            meta_graph.collection_def[constants.MAIN_OP_KEY].node_list.value.append(init_op.name)
        for tensor, path in paths.items():
            filename = self._export.add_asset(path)
            asset = AssetFileDef(tensor_info=TensorInfo(name=tensor.name), filename=filename)
            packed = meta_graph.collection_def[constants.ASSETS_KEY].any_list.value
            packed.add(type_url=_ASSET_TYPE, value=asset.SerializeToString())
        return meta_graph, saver

    def save(self, as_text: bool = False) -> bytes:
        """Publishes the export, and returns the path of its model file."""
        if not self._model.meta_graphs:
            raise AssertionError("call add_meta_graph_and_variables() before save()")
        directory = self._export.publish(self._model.SerializeToString(), bool(as_text))
        name = (
            constants.SAVED_MODEL_FILENAME_PBTXT if as_text else constants.SAVED_MODEL_FILENAME_PB
        )
        return os.path.join(directory, name.encode())


def simple_save(
    session: Any,
    export_dir: Path,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any],
    legacy_init_op: Operation | None = None,
) -> None:
    """Exports the session's graph for serving, with one signature and without its devices."""
    signature = predict_signature_def(inputs, outputs)
    builder = SavedModelBuilder(export_dir)
    with builder._discarded_on_failure():
        builder.add_meta_graph_and_variables(
            session,
            [constants.SERVING],
            {constants.DEFAULT_SERVING_SIGNATURE_DEF_KEY: signature},
            session.graph.get_collection(GraphKeys.ASSET_FILEPATHS),
            main_op=legacy_init_op,
            clear_devices=True,
        )
        builder.save()
