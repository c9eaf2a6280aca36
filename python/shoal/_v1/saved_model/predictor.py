"""A SavedModel as a function from arrays to arrays."""

from collections.abc import Mapping
from typing import Any

from shoal._v1.client.session import Session
from shoal._v1.framework.graph import Graph
from shoal._v1.saved_model import constants, loader
from shoal._v1.saved_model.signatures import get_tensor_from_tensor_info
from shoal._v1.storage.paths import Path
from shoal._wire.meta_graph_pb2 import MetaGraphDef, SignatureDef


class Predictor:
    """Takes a dict of values for `feed_tensors`, and gives one for `fetch_tensors`."""

    def __init__(
        self, session: Session, feed_tensors: dict[str, Any], fetch_tensors: dict[str, Any]
    ) -> None:
        self.session, self.graph = session, session.graph
        self.feed_tensors, self.fetch_tensors = feed_tensors, fetch_tensors

    def __call__(self, input_dict: Mapping[str, Any]) -> Any:
        if unknown := sorted(input_dict.keys() - self.feed_tensors.keys()):
            raise ValueError(f"the model takes {sorted(self.feed_tensors)}, and not {unknown}")
        feeds = {self.feed_tensors[k]: x for k, x in input_dict.items() if x is not None}
        return self.session.run(self.fetch_tensors, feeds)

    def __repr__(self) -> str:
        return f"Predictor with inputs {self.feed_tensors} and outputs {self.fetch_tensors}"


def _find_signature(meta_graph: MetaGraphDef, key: str) -> SignatureDef:
    if key not in meta_graph.signature_def:
        keys = sorted(meta_graph.signature_def)
        raise ValueError(f"the model has no signature '{key}', only {keys}")
    return meta_graph.signature_def[key]


def from_saved_model(
    export_dir: Path,
    signature_def_key: str | None = None,
    signature_def: SignatureDef | None = None,
    input_names: Mapping[str, str] | None = None,
    output_names: Mapping[str, str] | None = None,
    tags: str | None = None,
    graph: Graph | None = None,
    config: Any = None,
) -> Predictor:
    """Calls the default signature, another, or the tensors named. `tags` are joined by commas."""
    by_names = input_names is not None or output_names is not None
    if (signature_def_key is not None) + (signature_def is not None) + by_names > 1:
        raise ValueError("give only one of signature_def_key, signature_def and the tensors' names")
    if by_names and (input_names is None or output_names is None):
        raise ValueError("input_names and output_names go together")
    session = Session(graph=graph or Graph(), config=config)
    meta_graph = loader.load(session, (tags or constants.SERVING).split(","), export_dir)
    sides: list[dict[str, Any]]
    if input_names is not None and output_names is not None:
        find = session.graph.get_tensor_by_name
        sides = [{k: find(x) for k, x in names.items()} for names in (input_names, output_names)]
    else:
        key = signature_def_key or constants.DEFAULT_SERVING_SIGNATURE_DEF_KEY
        signature = _find_signature(meta_graph, key) if signature_def is None else signature_def
        sides = [
            {k: get_tensor_from_tensor_info(info, session.graph) for k, info in infos.items()}
            for infos in (signature.inputs, signature.outputs)
        ]
    return Predictor(session, *sides)
