"""Iterators: how a step takes the next element of a dataset."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from shoal import _core
from shoal._v1.data import structure
from shoal._v1.data.structure import HasElements, Nested
from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply, apply_many
from shoal._v1.framework.convert import convert_to_tensor
from shoal._v1.framework.graph import get_default_graph
from shoal._v1.framework.tensor import Operation, Tensor

if TYPE_CHECKING:
    from shoal._v1.data.dataset import Dataset

GLOBAL_ITERATORS = "iterators"


class Optional:
    """An element, or nothing."""

    def __init__(self, variant: Tensor, element_spec: Nested) -> None:
        self._variant, self.element_spec = variant, element_spec

    def has_value(self, name: str | None = None) -> Tensor:
        return apply("OptionalHasValue", self._variant, name=name)

    def get_value(self, name: str | None = None) -> Nested:
        """Its step fails if there is nothing."""
        spec = structure.flat_spec(self.element_spec)
        tensors = apply_many("OptionalGetValue", self._variant, name=name, **_core.spec_attrs(spec))
        return structure.from_components(self.element_spec, _core.decode_element(tensors, spec))


class Iterator(HasElements):
    """A position in a dataset, which a session keeps between steps."""

    def __init__(
        self,
        iterator_resource: Tensor,
        initializer: Operation | None,
        output_types: Nested,
        output_shapes: Nested,
        output_classes: Nested,
    ) -> None:
        self.element_spec = structure.legacy_spec(output_types, output_shapes, output_classes)
        self._iterator_resource, self._initializer = iterator_resource, initializer
        self._flat = _core.DatasetIterator(
            iterator_resource, structure.flat_spec(self.element_spec)
        )
        # Programs ask for this after their graph has been finalized.
        self._string_handle = self._flat.string_handle("")
        iterator_resource.graph.add_to_collection(GLOBAL_ITERATORS, iterator_resource)

    @staticmethod
    def _of(flat: _core.DatasetIterator, element_spec: Nested) -> Iterator:
        return Iterator(flat.handle, flat.initializer, element_spec, None, None)

    @staticmethod
    def from_structure(
        output_types: Nested,
        output_shapes: Nested = None,
        shared_name: str | None = None,
        output_classes: Nested = None,
    ) -> Iterator:
        """An iterator for any dataset of such elements; see make_initializer."""
        spec = structure.legacy_spec(output_types, output_shapes, output_classes)
        flat = structure.flat_spec(spec)
        made = _core.DatasetIterator.from_spec(get_default_graph(), flat, shared_name or "")
        return Iterator._of(made, spec)

    @staticmethod
    def from_string_handle(
        string_handle: Any,
        output_types: Nested,
        output_shapes: Nested = None,
        output_classes: Nested = None,
    ) -> Iterator:
        """Whichever iterator's string_handle is fed."""
        spec = structure.legacy_spec(output_types, output_shapes, output_classes)
        handle = convert_to_tensor(string_handle, dtypes.string)
        made = _core.DatasetIterator.from_string_handle(handle, structure.flat_spec(spec))
        return Iterator._of(made, spec)

    @property
    def initializer(self) -> Operation:
        if self._initializer is None:
            raise ValueError(
                "this iterator has no initializer; use make_initializable_iterator or "
                "make_initializer"
            )
        return self._initializer

    def make_initializer(self, dataset: Dataset, name: str | None = None) -> Operation:
        """Starts the iterator on `dataset`."""
        theirs = structure.get_structure(dataset)
        if not structure.have_same_layout(self.element_spec, theirs):
            counts = {len(structure.flatten(spec)) for spec in (self.element_spec, theirs)}
            kind = TypeError if len(counts) == 1 else ValueError
            raise kind(f"the iterator gives {self.element_spec}, but the dataset has {theirs}")
        return self._flat.make_initializer(dataset._flat, name or "")

    def get_next(self, name: str | None = None) -> Nested:
        """A step that needs any of these tensors takes one element, or raises OutOfRangeError."""
        return structure.from_components(self.element_spec, self._flat.get_next(name or ""))

    def get_next_as_optional(self) -> Optional:
        """Like get_next, but the end of the dataset is no error."""
        resource, attrs = self._iterator_resource, _core.spec_attrs(self._flat.spec)
        with resource.graph.colocate_with(resource):
            variant = apply("IteratorGetNextAsOptional", resource, **attrs)
        return Optional(variant, self.element_spec)

    def string_handle(self, name: str | None = None) -> Tensor:
        return self._string_handle if name is None else self._flat.string_handle(name)


def _in_default_graph(dataset: Dataset) -> _core.Dataset:
    structure.get_structure(dataset)
    if dataset._graph is not get_default_graph():
        raise ValueError(
            "the dataset belongs to another graph than the default one; for an Estimator, build "
            "all of it inside input_fn"
        )
    return dataset._flat


def make_one_shot_iterator(dataset: Dataset) -> Iterator:
    """An iterator that starts by itself. The dataset may use no placeholder, variable or table."""
    flat = _core.DatasetIterator.one_shot(_in_default_graph(dataset))
    return Iterator._of(flat, dataset.element_spec)


def make_initializable_iterator(dataset: Dataset, shared_name: str | None = None) -> Iterator:
    """An iterator that starts again whenever its initializer runs."""
    flat = _core.DatasetIterator.initializable(_in_default_graph(dataset), shared_name or "")
    return Iterator._of(flat, dataset.element_spec)
