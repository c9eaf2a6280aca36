"""tf.data.Dataset. A transformation's `name` only labels it in TensorFlow's profiler."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from shoal import _core
from shoal._v1.data import iterator, padding, structure
from shoal._v1.data.functions import ElementFunction, FoldFunction, count, parallelism
from shoal._v1.data.generator import generator_dataset
from shoal._v1.data.options import Options
from shoal._v1.data.specs import TensorSpec
from shoal._v1.data.structure import HasElements, Nested
from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, operand
from shoal._v1.framework.graph import graph_of
from shoal._v1.framework.sparse import SparseTensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.storage.paths import as_paths

AUTOTUNE = -1
INFINITE_CARDINALITY, UNKNOWN_CARDINALITY = -1, -2

Function = Callable[..., Any]
# The layout of elements that are one dense tensor.
DENSE = TensorSpec(None)


def _components(tensors: Nested) -> tuple[list[_core.Component], Nested]:
    with name_scope("normalize_element", values=structure.flatten(tensors)):
        return structure.to_components(tensors)


class Dataset(HasElements):
    """A recipe for a stream of elements, each a tensor or a tuple or a dict of such elements.

    A function that is given to a method is called at once, to build the nodes that will run for
    each element. It gets the members of a tuple as separate arguments.
    """

    def __init__(self, flat: _core.Dataset, layout: Nested, options: Options | None = None) -> None:
        self._flat, self._options = flat, options
        self._variant_tensor = flat.handle
        self._graph = flat.handle.graph
        self.element_spec = structure.nested_spec(layout, flat.spec)

    @staticmethod
    def _from_variant(variant: Tensor, structure_: Nested) -> Dataset:
        return Dataset(_core.Dataset(variant, structure.flat_spec(structure_)), structure_)

    def _then(self, flat: _core.Dataset, function: ElementFunction | None = None) -> Dataset:
        return Dataset(flat, function.gives if function else self.element_spec, self._options)

    def _function(self, function: Function) -> ElementFunction:
        return ElementFunction(function, self._graph, self.element_spec)

    # Sources.

    @staticmethod
    def from_tensors(tensors: Nested, name: str | None = None) -> Dataset:
        """One element."""
        components, layout = _components(tensors)
        return Dataset(_core.Dataset.from_tensors(components), layout)

    @staticmethod
    def from_tensor_slices(tensors: Nested, name: str | None = None) -> Dataset:
        """An element for each row."""
        components, layout = _components(tensors)
        return Dataset(_core.Dataset.from_tensor_slices(components), layout)

    @staticmethod
    def from_sparse_tensor_slices(sparse_tensor: SparseTensor) -> Dataset:
        """The indices, the values and the dense shape of each row."""
        if not isinstance(sparse_tensor, SparseTensor):
            raise TypeError(f"expected a SparseTensor, not {sparse_tensor!r}")
        rank = sparse_tensor.shape[1:].rank
        spec = (
            TensorSpec([None, rank], dtypes.int64),
            TensorSpec([None], sparse_tensor.dtype),
            TensorSpec([rank], dtypes.int64),
        )
        return Dataset._from_variant(
            apply("SparseTensorSliceDataset", *sparse_tensor._parts()), spec
        )

    @staticmethod
    def from_generator(
        generator: Callable[..., Iterable[Any]],
        output_types: Nested = None,
        output_shapes: Nested = None,
        args: Iterable[TensorLike] | None = None,
        output_signature: Nested = None,
        name: str | None = None,
    ) -> Dataset:
        """What `generator(*args)` yields. Its iterator must run in this process."""
        if (output_types is None) == (output_signature is None):
            raise TypeError("give either `output_signature` or `output_types`")
        if output_signature is not None and output_shapes is not None:
            raise TypeError("`output_shapes` cannot be given with `output_signature`")
        spec = output_signature
        if spec is None:
            spec = structure.legacy_spec(output_types, output_shapes)
        return Dataset(generator_dataset(generator, spec, () if args is None else args), spec)

    @staticmethod
    def range(
        *args: TensorLike, output_type: Any = dtypes.int64, name: str | None = None
    ) -> Dataset:
        """Like Python's range."""
        if not 1 <= len(args) <= 3:
            raise ValueError(f"range takes one, two or three bounds, not {len(args)}")
        start, stop, step = map(count, (0, *args, 1) if len(args) == 1 else (*args, 1)[:3])
        dtype = dtypes.as_base_dtype(output_type)
        return Dataset(_core.Dataset.range(graph_of(args), start, stop, step, dtype), DENSE)

    @staticmethod
    def list_files(
        file_pattern: TensorLike,
        shuffle: bool | None = None,
        seed: TensorLike = None,
        name: str | None = None,
    ) -> Dataset:
        """The paths that fit the patterns; shuffled unless told otherwise. No match is an error."""
        order = _core.ShuffleOptions(count(seed), True) if shuffle is None or shuffle else None
        patterns = operand(as_paths(file_pattern), dtypes.string)
        return Dataset(_core.Dataset.list_files(graph_of([patterns]), patterns, order), DENSE)

    @staticmethod
    def zip(*args: Nested, datasets: Nested = None, name: str | None = None) -> Dataset:
        """Joins an element of each dataset, in the structure that they have here."""
        if bool(args) == (datasets is not None):
            raise TypeError("give the datasets either by position or as `datasets`")
        if args:
            datasets = args[0] if len(args) == 1 else args
        parts, options = structure.flatten(datasets), Options()
        for part in parts:
            if not isinstance(part, Dataset):
                raise TypeError(f"expected a tuple or a dict of Datasets, but found {part!r}")
            options = options.merge(part.options())
        layout = structure.map_structure(structure.get_structure, datasets)
        return Dataset(_core.Dataset.zip([part._flat for part in parts]), layout, options)

    # Transformations that call a function.

    def apply(self, transformation_func: Callable[[Dataset], Dataset]) -> Dataset:
        dataset = transformation_func(self)
        if not isinstance(dataset, Dataset):
            raise TypeError(f"`transformation_func` must return a Dataset, not {dataset!r}")
        return dataset

    def map(
        self,
        map_func: Function,
        num_parallel_calls: TensorLike = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        function, calls = self._function(map_func), parallelism(num_parallel_calls, deterministic)
        return self._then(self._flat.map(function.mapping, calls), function)

    def filter(self, predicate: Function, name: str | None = None) -> Dataset:
        return self._then(self._flat.filter(self._function(predicate).predicate))

    map_with_legacy_function, filter_with_legacy_function = map, filter

    def take_while(self, predicate: Function, name: str | None = None) -> Dataset:
        return self._then(self._flat.take_while(self._function(predicate).predicate))

    def flat_map(self, map_func: Function, name: str | None = None) -> Dataset:
        """The elements of the dataset that `map_func` makes of each element."""
        function = self._function(map_func)
        return self._then(self._flat.flat_map(function.expansion), function)

    def interleave(
        self,
        map_func: Function,
        cycle_length: TensorLike = None,
        block_length: TensorLike = None,
        num_parallel_calls: TensorLike = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Like flat_map, but `cycle_length` datasets take turns to give `block_length` elements."""
        function, calls = self._function(map_func), parallelism(num_parallel_calls, deterministic)
        cycle, block = count(cycle_length, AUTOTUNE), count(block_length, 1)
        return self._then(self._flat.interleave(function.expansion, cycle, block, calls), function)

    def scan(self, initial_state: Nested, scan_func: Function, name: str | None = None) -> Dataset:
        """`scan_func(state, element)` gives the next state and an element."""
        function = FoldFunction(scan_func, self._graph, self.element_spec, initial_state)
        return self._then(self._flat.scan(function.initial, function.scanner), function)

    def reduce(
        self, initial_state: Nested, reduce_func: Function, name: str | None = None
    ) -> Nested:
        """The last state that `reduce_func(state, element)` gives."""
        function = FoldFunction(reduce_func, self._graph, self.element_spec, initial_state)
        final = self._flat.reduce(function.initial, function.reducer)
        return structure.from_components(function.state, final)

    # The other transformations.

    def shuffle(
        self,
        buffer_size: TensorLike,
        seed: TensorLike = None,
        reshuffle_each_iteration: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        anew = reshuffle_each_iteration is None or bool(reshuffle_each_iteration)
        options = _core.ShuffleOptions(count(seed), anew)
        return self._then(self._flat.shuffle(count(buffer_size), options))

    def repeat(self, count: TensorLike = None, name: str | None = None) -> Dataset:
        """For ever, if `count` is None or -1."""
        return self._then(self._flat.repeat(operand(-1 if count is None else count, dtypes.int64)))

    def take(self, count: TensorLike, name: str | None = None) -> Dataset:
        return self._then(self._flat.take(operand(count, dtypes.int64)))

    def skip(self, count: TensorLike, name: str | None = None) -> Dataset:
        return self._then(self._flat.skip(operand(count, dtypes.int64)))

    def shard(self, num_shards: TensorLike, index: TensorLike, name: str | None = None) -> Dataset:
        return self._then(self._flat.shard(count(num_shards), count(index)))

    def enumerate(self, start: TensorLike = 0, name: str | None = None) -> Dataset:
        with self._graph.as_default():
            return Dataset.zip((Dataset.range(start, dtypes.int64.max), self))

    def concatenate(self, dataset: Dataset, name: str | None = None) -> Dataset:
        theirs = structure.get_structure(dataset)
        if not structure.have_same_layout(self.element_spec, theirs):
            raise TypeError(f"elements of {self.element_spec} cannot be followed by {theirs}")
        return self._then(self._flat.concatenate(dataset._flat)).with_options(dataset.options())

    def cache(self, filename: TensorLike = "", name: str | None = None) -> Dataset:
        return self._then(self._flat.cache(operand(as_paths(filename), dtypes.string)))

    def prefetch(self, buffer_size: TensorLike, name: str | None = None) -> Dataset:
        return self._then(self._flat.prefetch(count(buffer_size, AUTOTUNE)))

    def ignore_errors(self, log_warning: bool = False, name: str | None = None) -> Dataset:
        return self._then(self._flat.ignore_errors(bool(log_warning)))

    def batch(
        self,
        batch_size: TensorLike,
        drop_remainder: TensorLike = False,
        num_parallel_calls: TensorLike = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        return self._then(self._flat.batch(count(batch_size), operand(drop_remainder, dtypes.bool)))

    def padded_batch(
        self,
        batch_size: TensorLike,
        padded_shapes: Nested = None,
        padding_values: Nested = None,
        drop_remainder: TensorLike = False,
        name: str | None = None,
    ) -> Dataset:
        """A size of None or -1 in `padded_shapes` is that of the batch's longest element."""
        shapes = padding.padded_shapes(self.element_spec, padded_shapes)
        values = padding.padding_values(self.element_spec, padding_values)
        drops = operand(drop_remainder, dtypes.bool)
        return self._then(self._flat.padded_batch(count(batch_size), shapes, values, drops))

    def unbatch(self, name: str | None = None) -> Dataset:
        return self._then(self._flat.unbatch())

    def with_options(self, options: Options, name: str | None = None) -> Dataset:
        if not isinstance(options, Options):
            raise TypeError(f"expected tf.data.Options, not {options!r}")
        return Dataset(self._flat, self.element_spec, self.options().merge(options))

    # Using it.

    def options(self) -> Options:
        return Options().merge(self._options) if self._options else Options()

    def cardinality(self) -> Tensor:
        """The count of elements, or INFINITE_CARDINALITY, or UNKNOWN_CARDINALITY."""
        return self._flat.cardinality()

    def get_single_element(self, name: str | None = None) -> Nested:
        """Its step fails unless there is exactly one."""
        return structure.from_components(self.element_spec, self._flat.single_element())

    def make_one_shot_iterator(self) -> iterator.Iterator:
        return iterator.make_one_shot_iterator(self)

    def make_initializable_iterator(self, shared_name: str | None = None) -> iterator.Iterator:
        return iterator.make_initializable_iterator(self, shared_name)

    def __iter__(self) -> NoReturn:
        raise RuntimeError("a dataset is read by a session; use tf.data.make_one_shot_iterator")

    as_numpy_iterator = __iter__

    def __repr__(self) -> str:
        return f"<{type(self).__name__} element_spec={self.element_spec!r}>"


# Programs test for these, which they import by TensorFlow's inner paths.
DatasetV1 = DatasetV2 = Dataset
