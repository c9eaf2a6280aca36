#include "areas.h"
#include "casters.h"
#include "shoal/embedding_variable.h"

namespace shoal::python {
namespace {

template <typename R, typename... Args>
auto OfVariable(R (Variable::*method)(Args...) const) {
  return [method](const VariableState& self, Args... args) -> R {
    return (self.variable.*method)(std::move(args)...);
  };
}

// These two keep a C++ function opaque, where nanobind would wrap it anew at every crossing.
struct InitializerHandle {
  Initializer function;
};
struct PartitionerHandle {
  Partitioner function;
};

void BindVariableState(nb::module_& module) {
  nb::class_<VariableOptions>(module, "VariableOptions")
      .def("__init__",
           [](VariableOptions* self, std::string name, std::optional<DType> dtype, bool trainable,
              bool use_resource, bool validate_shape, std::string caching_device) {
             new (self) VariableOptions{std::move(name), dtype.value_or(DType::kInvalid),
                                        trainable,       use_resource,
                                        validate_shape,  std::move(caching_device)};
           })
      .def_ro("name", &VariableOptions::name)
      .def_prop_ro("dtype", [](const VariableOptions& self) { return std::optional(self.dtype); })
      .def_ro("trainable", &VariableOptions::trainable)
      .def_ro("use_resource", &VariableOptions::use_resource)
      .def_ro("validate_shape", &VariableOptions::validate_shape);
  nb::class_<VariableSlice>(module, "VariableSlice")
      .def(nb::init<std::string, Shape, std::vector<int64_t>, Shape>())
      .def_ro("full_name", &VariableSlice::full_name)
      .def_ro("full_shape", &VariableSlice::full_shape)
      .def_ro("offset", &VariableSlice::offset)
      .def_ro("shape", &VariableSlice::shape);
  nb::class_<VariableState>(module, "VariableState")
      .def_static("from_value",
                  [](const Graph& graph, const Input& value, const VariableOptions& options) {
                    return VariableState{Variable(graph, value, options)};
                  })
      .def_static("from_function",
                  [](const Graph& graph, const std::function<Output()>& value,
                     const VariableOptions& options) {
                    return VariableState{Variable(graph, value, options)};
                  })
      .def_static(
          "from_nodes",
          [](Output handle, Operation initializer, Output snapshot,
             std::optional<Output> initial_value, bool trainable) {
            return VariableState{Variable::FromNodes(handle, initializer, snapshot,
                                                     initial_value.value_or(Output()), trainable)};
          })
      .def_prop_ro("handle", OfVariable(&Variable::handle))
      .def_prop_ro("dtype", OfVariable(&Variable::dtype))
      .def_prop_ro("is_resource", OfVariable(&Variable::is_resource))
      .def_prop_ro("is_growing", OfVariable(&Variable::is_growing))
      .def_prop_ro("trainable", OfVariable(&Variable::trainable))
      .def_prop_ro("initializer", OfVariable(&Variable::initializer))
      .def_prop_ro("initial_value", OfVariable(&Variable::initial_value))
      .def_prop_ro("snapshot", OfVariable(&Variable::snapshot))
      .def_prop_ro("shape", OfVariable(&Variable::shape))
      .def("set_shape", OfVariable(&Variable::set_shape))
      .def("slice",
           [](const VariableState& self) {
             const VariableSlice* slice = self.variable.slice();
             return slice == nullptr ? std::nullopt : std::optional(*slice);
           })
      .def("set_slice", OfVariable(&Variable::set_slice))
      .def("primary", OfVariable(&Variable::primary))
      .def("value", OfVariable(&Variable::value))
      .def("read", OfVariable(&Variable::Read))
      .def("sparse_read", OfVariable(&Variable::SparseRead))
      .def("is_initialized", OfVariable(&Variable::IsInitialized))
      .def("initialized_value", OfVariable(&Variable::InitializedValue))
      .def("update",
           [](const VariableState& self, std::string_view op, std::vector<Input> operands,
              const nb::dict& attrs, std::string_view name) {
             return self.variable.Update(op, std::move(operands), AttrsFromPython(op, attrs), name);
           })
      .def("value_after", OfVariable(&Variable::ValueAfter));
}

void BindInitializers(nb::module_& module) {
  namespace init = initializers;
  nb::class_<InitializerHandle>(module, "Initializer")
      .def("__call__",
           [](const InitializerHandle& self, const Graph& graph, DType dtype, const Shape& shape,
              const Shape& full_shape, std::vector<int64_t> offset) {
             return self.function({graph, dtype, shape, full_shape, std::move(offset)});
           });
  nb::enum_<init::Fan>(module, "Fan")
      .value("fan_in", init::Fan::kIn)
      .value("fan_out", init::Fan::kOut)
      .value("fan_avg", init::Fan::kAverage);
  nb::enum_<init::Distribution>(module, "Distribution")
      .value("truncated_normal", init::Distribution::kTruncatedNormal)
      .value("untruncated_normal", init::Distribution::kNormal)
      .value("uniform", init::Distribution::kUniform);
  module.def("variance_scaling_initializer",
             [](double scale, init::Fan fan, init::Distribution distribution, init::Seed seed) {
               return InitializerHandle{init::VarianceScaling(scale, fan, distribution, seed)};
             });
}

void BindPartitioners(nb::module_& module) {
  nb::class_<PartitionerHandle>(module, "Partitioner")
      .def("__call__", [](const PartitionerHandle& self, const Shape& shape, DType dtype) {
        return self.function(shape, dtype);
      });
  module.def("fixed_size_partitioner", [](int64_t num_shards, int axis) {
    return PartitionerHandle{FixedSizePartitioner(num_shards, axis)};
  });
  module.def("variable_axis_size_partitioner",
             [](int64_t max_shard_bytes, int axis, int64_t bytes_per_string, int64_t max_shards) {
               return PartitionerHandle{VariableAxisSizePartitioner(max_shard_bytes, axis,
                                                                    bytes_per_string, max_shards)};
             });
  module.def("min_max_partitioner", [](int64_t max_partitions, int axis, int64_t min_slice_bytes,
                                       int64_t bytes_per_string) {
    return PartitionerHandle{
        MinMaxPartitioner(max_partitions, axis, min_slice_bytes, bytes_per_string)};
  });
  module.def("slice_variable", &SliceVariable);
  module.def("join_parts", [](std::vector<Variable> parts) {
    return PartitionedVariable(std::move(parts)).value();
  });
}

void BindEmbeddingVariable(nb::module_& module) {
  using Options = EmbeddingVariableOptions;
  nb::class_<Options>(module, "EmbeddingVariableOptions")
      .def(nb::init<>())
      .def_rw("name", &Options::name)
      .def_rw("trainable", &Options::trainable)
      .def_rw("num_shards", &Options::num_shards)
      .def_rw("num_initial_rows", &Options::num_initial_rows)
      .def_rw("min_count", &Options::min_count)
      .def_rw("unadmitted_value", &Options::unadmitted_value)
      .def_rw("expected_keys", &Options::expected_keys)
      .def_rw("false_positive_rate", &Options::false_positive_rate)
      .def_rw("steps_to_live", &Options::steps_to_live)
      .def_rw("l2_threshold", &Options::l2_threshold)
      .def_rw("max_bytes", &Options::max_bytes)
      .def_rw("evicts_oldest", &Options::evicts_oldest);
  module.def("make_embedding_variable",
             [](const Graph& graph, int64_t dim, DType dtype,
                const std::function<Output()>& initial_rows, Options options) {
               options.dtype = dtype;
               options.initializer = [&](const InitialValueSpec&) { return initial_rows(); };
               return std::vector(EmbeddingVariable(graph, dim, options).shards());
             });
  nb::class_<EmbeddingVariable>(module, "EmbeddingVariable")
      .def(nb::init<std::vector<Variable>>())
      .def("row_count", &EmbeddingVariable::RowCount)
      .def("evict", &EmbeddingVariable::Evict)
      .def("usage_of",
           [](const EmbeddingVariable& self, const Output& keys) {
             const auto [versions, counts] = self.UsageOf(keys);
             return std::vector{versions, counts};
           })
      .def("export", [](const EmbeddingVariable& self) {
        const auto [keys, values, usage] = self.Export();
        return std::vector{keys, values, usage.versions, usage.counts};
      });
  module.def("shard_of_keys", &ShardOfKeys);
}

// Holds no Python object, which would tie the graph into a cycle that the collector cannot see.
void RouteVariablesThroughPython(const Graph& graph) {
  SetVariableGetter(graph, [](const PartialShape& shape, const Initializer& initializer,
                              const VariableOptions& options) {
    const nb::gil_scoped_acquire gil;
    return CallingPython([&] {
      const nb::object getter =
          nb::module_::import_("shoal._v1.variables.scope").attr("get_library_variable");
      return FromPython<Variable>(
          getter(shape, InitializerHandle{initializer}, VariableOptions(options)));
    });
  });
  SetSlotObserver(graph, [](const Variable& slot) {
    const nb::gil_scoped_acquire gil;
    CallingPython(
        [&] { nb::module_::import_("shoal._v1.variables.scope").attr("list_slot")(slot); });
  });
}

}  // namespace

void BindVariables(nb::module_& module) {
  BindVariableState(module);
  BindInitializers(module);
  BindPartitioners(module);
  BindEmbeddingVariable(module);
  module.def("create_slot", [](const Variable& primary, std::string_view name,
                               const std::function<Output()>& first_value, DType dtype,
                               const std::optional<PartialShape>& shape) {
    return CreateSlot(
        primary, name, [&](const InitialValueSpec&) { return first_value(); }, dtype, shape);
  });
  module.def("whole_slot_name", &WholeSlotName);
  module.def("route_variables_through_python", &RouteVariablesThroughPython);
}

}  // namespace shoal::python
