"""What a feature column is, in both of TensorFlow's interfaces, which programs may subclass.

In the first, a column reads a LazyBuilder and makes its variables in the current variable scope. In
the second, it reads a FeatureTransformationCache and a StateManager keeps its variables. The two
are unrelated classes, since programs list both as bases, in either order.
"""

from __future__ import annotations

import abc
from typing import TYPE_CHECKING, Any, NamedTuple

from shoal._v1.framework.shapes import TensorShape
from shoal._v1.framework.sparse import SparseTensor
from shoal._v1.framework.tensor import Tensor

if TYPE_CHECKING:
    from shoal._v1.feature_column.cache import FeatureTransformationCache, LazyBuilder
    from shoal._v1.feature_column.state import StateManager


class IdWeightPair(NamedTuple):
    id_tensor: SparseTensor
    weight_tensor: SparseTensor | None


class TensorSequenceLengthPair(NamedTuple):
    dense_tensor: Tensor
    sequence_length: Tensor


class FeatureColumn(abc.ABC):
    @property
    @abc.abstractmethod
    def name(self) -> str:
        """Unique among a model's columns. It orders them, and is the scope of their variables."""

    @abc.abstractmethod
    def transform_feature(
        self, transformation_cache: FeatureTransformationCache, state_manager: StateManager
    ) -> Any:
        """What the cache keeps for this column."""

    @property
    @abc.abstractmethod
    def parse_example_spec(self) -> dict[str, Any]:
        """How to parse each raw feature that it needs."""

    @property
    def parents(self) -> list[Any]:
        """The columns and the keys of features that it is made from."""
        return []

    def create_state(self, state_manager: StateManager) -> None:  # noqa: B027
        """Makes its variables, if it has any."""


class DenseColumn(FeatureColumn):
    @property
    @abc.abstractmethod
    def variable_shape(self) -> TensorShape:
        """The shape of one example's part of the dense tensor."""

    @abc.abstractmethod
    def get_dense_tensor(
        self, transformation_cache: FeatureTransformationCache, state_manager: StateManager
    ) -> Tensor: ...


class CategoricalColumn(FeatureColumn):
    IdWeightPair = IdWeightPair

    @property
    @abc.abstractmethod
    def num_buckets(self) -> int: ...

    @abc.abstractmethod
    def get_sparse_tensors(
        self, transformation_cache: FeatureTransformationCache, state_manager: StateManager
    ) -> Pair: ...


class SequenceDenseColumn(FeatureColumn):
    TensorSequenceLengthPair = TensorSequenceLengthPair

    @abc.abstractmethod
    def get_sequence_dense_tensor(
        self, transformation_cache: FeatureTransformationCache, state_manager: StateManager
    ) -> Steps:
        """A tensor whose first two axes are the example and the step, and each one's length."""


class FeatureColumnV1(abc.ABC):
    @property
    @abc.abstractmethod
    def name(self) -> str: ...

    @property
    def _var_scope_name(self) -> str:
        return self.name

    @abc.abstractmethod
    def _transform_feature(self, inputs: LazyBuilder) -> Any: ...

    @property
    @abc.abstractmethod
    def _parse_example_spec(self) -> dict[str, Any]: ...


class DenseColumnV1(FeatureColumnV1):
    @property
    @abc.abstractmethod
    def _variable_shape(self) -> TensorShape: ...

    @abc.abstractmethod
    def _get_dense_tensor(
        self, inputs: LazyBuilder, weight_collections: Any = None, trainable: bool | None = None
    ) -> Tensor: ...


class CategoricalColumnV1(FeatureColumnV1):
    IdWeightPair = IdWeightPair

    @property
    @abc.abstractmethod
    def _num_buckets(self) -> int: ...

    @abc.abstractmethod
    def _get_sparse_tensors(
        self, inputs: LazyBuilder, weight_collections: Any = None, trainable: bool | None = None
    ) -> Pair: ...


class SequenceDenseColumnV1(FeatureColumnV1):
    TensorSequenceLengthPair = TensorSequenceLengthPair

    @abc.abstractmethod
    def _get_sequence_dense_tensor(
        self, inputs: LazyBuilder, weight_collections: Any = None, trainable: bool | None = None
    ) -> Steps: ...


# The same two classes, for use where an attribute hides their names.
Pair = IdWeightPair
Steps = TensorSequenceLengthPair

# Each kind of column, in either interface.
AnyColumn = FeatureColumn | FeatureColumnV1
AnyDense = DenseColumn | DenseColumnV1
AnyCategorical = CategoricalColumn | CategoricalColumnV1
AnySequenceDense = SequenceDenseColumn | SequenceDenseColumnV1


def num_buckets_of(column: AnyCategorical) -> int:
    return column._num_buckets if isinstance(column, CategoricalColumnV1) else column.num_buckets


def scope_name_of(column: AnyColumn) -> str:
    return column._var_scope_name if isinstance(column, FeatureColumnV1) else column.name


def parse_spec_of(column: AnyColumn) -> dict[str, Any]:
    if isinstance(column, FeatureColumnV1):
        return column._parse_example_spec
    return column.parse_example_spec


def width_of(column: Any) -> int:
    """How many numbers a dense column has for an example, or a sequence column for a step."""
    is_old = isinstance(column, FeatureColumnV1)
    shape = TensorShape(column._variable_shape if is_old else column.variable_shape)
    if (width := shape.num_elements()) is None:
        raise ValueError(f"the shape of the column '{column.name}' must be known, but is {shape}")
    return width
