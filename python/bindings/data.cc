#include <nanobind/stl/pair.h>

#include "areas.h"
#include "builder/data/elements.h"
#include "casters.h"

namespace shoal::python {
namespace {

void BindElements(nb::module_& module) {
  using pipeline::Component, pipeline::ComponentSpec;
  nb::class_<Component>(module, "Component")
      .def(nb::init<Output>())
      .def(nb::init<Output, Output, Output, PartialShape>())
      .def_prop_ro("is_sparse", &Component::is_sparse)
      .def_ro("indices", &Component::indices)
      .def_ro("values", &Component::values)
      .def_ro("dense_shape", &Component::dense_shape)
      .def_ro("known_shape", &Component::known_shape);
  nb::class_<ComponentSpec>(module, "ComponentSpec")
      .def(nb::init<DType, PartialShape, bool>())
      .def_ro("dtype", &ComponentSpec::dtype)
      .def_ro("shape", &ComponentSpec::shape)
      .def_ro("is_sparse", &ComponentSpec::is_sparse);
  nb::class_<builder::TracedFunction>(module, "TracedFunction")
      .def_ro("captures", &builder::TracedFunction::captures);
  module.def("trace_on_element", &pipeline::TraceOnElement)
      .def("encode_element", &pipeline::Encode)
      .def("decode_element", &pipeline::Decode)
      .def("shuffle_seeds", &pipeline::ShuffleSeeds)
      .def("spec_attrs", [](const pipeline::ElementSpec& spec) {
        nb::dict attrs;
        for (const auto& [name, value] : pipeline::WithSpec(spec))
          attrs[name.c_str()] = ToPython(value);
        return attrs;
      });
}

void BindDataset(nb::module_& module) {
  using pipeline::Dataset;
  using Operand = std::optional<Input>;
  nb::class_<pipeline::ParallelOptions>(module, "ParallelOptions")
      .def(nb::init<Operand, std::optional<bool>>());
  nb::class_<pipeline::ShuffleOptions>(module, "ShuffleOptions").def(nb::init<Operand, bool>());
  nb::class_<pipeline::FileOptions>(module, "FileOptions").def(nb::init<Input, Input, Operand>());
  nb::class_<pipeline::ReadAheadOptions>(module, "ReadAheadOptions")
      .def(nb::init<Input, bool, Operand, Operand>());
  nb::class_<Dataset>(module, "Dataset")
      .def(nb::init<Output, pipeline::ElementSpec>())
      .def_static("from_tensors", &Dataset::FromTensors)
      .def_static("from_tensor_slices", &Dataset::FromTensorSlices)
      .def_static("range", &Dataset::Range)
      .def_static("list_files", &Dataset::ListFiles)
      .def_static("files", &Dataset::Files)
      .def_static("text_lines", &Dataset::TextLines)
      .def_static("tf_records", &Dataset::TFRecords)
      .def_static("fixed_length_records", &Dataset::FixedLengthRecords)
      .def_static("zip", &Dataset::Zip)
      .def_prop_ro("handle", &Dataset::handle)
      .def_prop_ro("spec", &Dataset::spec, nb::rv_policy::copy)
      .def("map", &Dataset::Map)
      .def("map_and_batch", &pipeline::MapAndBatch)
      .def("filter", &Dataset::Filter)
      .def("take_while", &Dataset::TakeWhile)
      .def("flat_map", &Dataset::FlatMap)
      .def("interleave", &Dataset::Interleave)
      .def("interleave_reading_ahead", &pipeline::InterleaveReadingAhead)
      .def("scan", &Dataset::Scan)
      .def("reduce", &Dataset::Reduce)
      .def("shuffle", &Dataset::Shuffle)
      .def("repeat", &Dataset::Repeat)
      .def("take", &Dataset::Take)
      .def("skip", &Dataset::Skip)
      .def("shard", &Dataset::Shard)
      .def("concatenate", &Dataset::Concatenate)
      .def("cache", &Dataset::Cache)
      .def("prefetch", &Dataset::Prefetch)
      .def("ignore_errors", &Dataset::IgnoreErrors)
      .def("batch", &Dataset::Batch)
      .def("padded_batch", &Dataset::PaddedBatch)
      .def("unbatch", &Dataset::Unbatch)
      .def("cardinality", &Dataset::Cardinality)
      .def("single_element", &Dataset::SingleElement);
}

void BindIterator(nb::module_& module) {
  using pipeline::Iterator;
  nb::class_<Iterator>(module, "DatasetIterator")
      .def(nb::init<Output, pipeline::ElementSpec>())
      .def_static("one_shot", &Iterator::OneShot)
      .def_static("initializable", &Iterator::Initializable)
      .def_static("from_spec", &Iterator::FromSpec)
      .def_static("from_string_handle", &Iterator::FromStringHandle)
      .def_prop_ro("handle", &Iterator::handle)
      .def_prop_ro("spec", &Iterator::spec, nb::rv_policy::copy)
      .def_prop_ro("initializer", &Iterator::initializer)
      .def("make_initializer", &Iterator::MakeInitializer)
      .def("get_next", &Iterator::GetNext)
      .def("string_handle", &Iterator::StringHandle);
}

}  // namespace

void BindData(nb::module_& module) {
  BindElements(module);
  BindDataset(module);
  BindIterator(module);
}

}  // namespace shoal::python
