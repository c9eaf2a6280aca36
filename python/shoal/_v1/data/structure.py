"""Nested elements, and the builder's flat ones.

Tuples and mappings nest. Unlike in tf.nest, a list does not: it is stacked into one tensor. A
*layout* is such a structure of specs, of which only the nesting and the classes count.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from shoal import _core
from shoal._v1.data.specs import (
    DatasetSpec,
    NoneTensorSpec,
    SparseTensorSpec,
    TensorSpec,
    TypeSpec,
)
from shoal._v1.framework.convert import convert
from shoal._v1.framework.nest import container_like
from shoal._v1.framework.sparse import SparseTensor, SparseTensorValue

# A leaf, or a tuple or a mapping of such structures.
Nested: TypeAlias = Any


def is_nested(value: Any) -> bool:
    return isinstance(value, (tuple, Mapping)) and not isinstance(value, SparseTensorValue)


def flatten_up_to(shallow: Nested, value: Nested) -> list[Any]:
    """The parts of `value` that are where the leaves of `shallow` are. A list may be its tuple."""
    if not is_nested(shallow):
        return [value]
    is_mapping = isinstance(shallow, Mapping)
    if not isinstance(value, Mapping if is_mapping else (tuple, list)):
        raise TypeError(f"expected a structure like {shallow!r}, not {value!r}")
    keys = sorted(shallow) if is_mapping else range(len(shallow))
    if len(value) != len(shallow) or (is_mapping and any(key not in value for key in keys)):
        raise ValueError(f"{value!r} does not have the same members as {shallow!r}")
    return [leaf for key in keys for leaf in flatten_up_to(shallow[key], value[key])]


def flatten(structure: Nested) -> list[Any]:
    return flatten_up_to(structure, structure)


def _pack(structure: Nested, leaves: Iterator[Any]) -> Nested:
    if not is_nested(structure):
        return next(leaves)
    if not isinstance(structure, Mapping):
        return container_like(structure, [_pack(member, leaves) for member in structure])
    by_key = {key: _pack(structure[key], leaves) for key in sorted(structure)}
    return container_like(structure, [by_key[key] for key in structure])


def pack_sequence_as(structure: Nested, flat_sequence: Iterable[Any]) -> Nested:
    return _pack(structure, iter(list(flat_sequence)))


def map_structure(func: Callable[..., Any], structure: Nested, *others: Nested) -> Nested:
    """The leaves of `structure` decide how deep the others are taken apart."""
    columns = [flatten_up_to(structure, each) for each in (structure, *others)]
    return pack_sequence_as(structure, [func(*leaves) for leaves in zip(*columns, strict=True)])


def _skeleton(layout: Nested) -> Any:
    if isinstance(layout, Mapping):
        return {key: _skeleton(member) for key, member in layout.items()}
    return [_skeleton(member) for member in layout] if is_nested(layout) else type(layout)


def have_same_layout(first: Nested, second: Nested) -> bool:
    return bool(_skeleton(first) == _skeleton(second))


def to_components(element: Nested) -> tuple[list[_core.Component], Nested]:
    """The element's tensors and its layout. Plain values become constants of the default graph."""
    components: list[_core.Component] = []

    def add(value: Any) -> TypeSpec:
        if value is None:
            return NoneTensorSpec()
        if hasattr(value, "_variant_tensor"):
            components.append(_core.Component(value._variant_tensor))
            return DatasetSpec(value.element_spec)
        if isinstance(value, (SparseTensor, SparseTensorValue)):
            sparse = value if isinstance(value, SparseTensor) else SparseTensor.from_value(value)
            indices, values, dense_shape = sparse._parts()
            components.append(_core.Component(indices, values, dense_shape, sparse.shape))
            return SparseTensorSpec(sparse.shape, sparse.dtype)
        tensor = convert(value, name=f"component_{len(components)}")
        components.append(_core.Component(tensor))
        return TensorSpec(tensor.shape, tensor.dtype)

    layout = map_structure(add, element)
    return components, layout


def _fill(
    layout: Nested, flat: Iterable[Any], make: Callable[[Any, Any], Any], none: Any
) -> Nested:
    parts = iter(flat)
    return map_structure(
        lambda spec: none if isinstance(spec, NoneTensorSpec) else make(spec, next(parts)), layout
    )


def _from_component(spec: TypeSpec, component: _core.Component) -> Any:
    if isinstance(spec, DatasetSpec):
        return spec.value_type._from_variant(component.values, spec.element_spec)
    if not component.is_sparse:
        return component.values
    sparse = SparseTensor(component.indices, component.values, component.dense_shape)
    sparse.set_shape(component.known_shape)
    return sparse


def from_components(layout: Nested, components: Iterable[_core.Component]) -> Nested:
    return _fill(layout, components, _from_component, None)


def _public_spec(model: TypeSpec, spec: _core.ComponentSpec) -> TypeSpec:
    if isinstance(model, DatasetSpec):
        return DatasetSpec(model.element_spec, spec.shape)
    return (SparseTensorSpec if spec.is_sparse else TensorSpec)(spec.shape, spec.dtype)


def nested_spec(layout: Nested, specs: Iterable[_core.ComponentSpec]) -> Nested:
    """The element spec that has the builder's types and shapes."""
    return _fill(layout, specs, _public_spec, NoneTensorSpec())


def flat_spec(element_spec: Nested) -> list[_core.ComponentSpec]:
    return [
        _core.ComponentSpec(spec.dtype, spec.shape, isinstance(spec, SparseTensorSpec))
        for spec in flatten(element_spec)
        if not isinstance(spec, NoneTensorSpec)
    ]


def legacy_spec(types: Nested, shapes: Nested = None, classes: Nested = None) -> Nested:
    """The element spec for `output_types`, `output_shapes` and `output_classes`."""

    def combine(dtype: Any, shape: Any, cls: Any) -> TypeSpec:
        if isinstance(dtype, TypeSpec):
            return dtype
        return (SparseTensorSpec if cls is SparseTensor else TensorSpec)(shape, dtype)

    unknown = map_structure(lambda _: None, types)
    given = [unknown if each is None else each for each in (shapes, classes)]
    return map_structure(combine, types, *given)


class HasElements:
    """The older spellings of `element_spec`."""

    element_spec: Nested

    def _of_arrays(self, attribute: str) -> Nested:
        def read(spec: TypeSpec) -> Any:
            is_array = isinstance(spec, (TensorSpec, SparseTensorSpec))
            return getattr(spec, attribute) if is_array else spec

        return map_structure(read, self.element_spec)

    @property
    def output_types(self) -> Nested:
        return self._of_arrays("dtype")

    @property
    def output_shapes(self) -> Nested:
        return self._of_arrays("shape")

    @property
    def output_classes(self) -> Nested:
        return self._of_arrays("value_type")


def get_structure(dataset_or_iterator: HasElements) -> Nested:
    if not isinstance(dataset_or_iterator, HasElements):
        raise TypeError(f"expected a Dataset or an Iterator, not {dataset_or_iterator!r}")
    return dataset_or_iterator.element_spec


def get_output_types(dataset_or_iterator: HasElements) -> Nested:
    return dataset_or_iterator.output_types


def get_output_shapes(dataset_or_iterator: HasElements) -> Nested:
    return dataset_or_iterator.output_shapes


def get_output_classes(dataset_or_iterator: HasElements) -> Nested:
    return dataset_or_iterator.output_classes
