#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include "areas.h"
#include "builder/core/top_level.h"
#include "builder/flow/function_region.h"
#include "casters.h"
#include "errors.h"
#include "gil.h"
#include "graph/device_name.h"
#include "shoal/ops.h"
#include "wire/encoding.h"
#include "wire/graph_text.h"

namespace shoal::python {
namespace {

void AddOutputShapes(const Graph& graph, GraphDef& nodes) {
  for (NodeDef& node : nodes.nodes) {
    const Operation op = graph.FindOperation(node.name);
    std::vector<PartialShape> shapes;
    for (int index = 0; index < op.num_outputs(); ++index) {
      // Stock gives some handles the shape [2], and refuses a graph that says otherwise.
      const Output output = op.output(index);
      shapes.push_back(output.dtype() == DType::kResource ? PartialShape::Unknown()
                                                          : output.shape());
    }
    if (!shapes.empty()) node.attrs.Set("_output_shapes", AttrValue(std::move(shapes)));
  }
}

// Binds a method of the handle that `Base` holds as its member `handle`.
template <auto handle, typename Base, typename Handle, typename R, typename... Args>
auto Forward(R (Handle::*method)(Args...) const) {
  return [method](const Base& self, Args... args) -> R {
    return ((self.*handle).*method)(std::move(args)...);
  };
}
constexpr auto kOfGraph = [](auto method) { return Forward<&GraphBase::graph, GraphBase>(method); };
constexpr auto kOfOp = [](auto method) {
  return Forward<&OperationBase::op, OperationBase>(method);
};
constexpr auto kOfOutput = [](auto method) {
  return Forward<&TensorBase::output, TensorBase>(method);
};

template <typename Handle>
std::optional<Handle> IfAny(Handle handle) {
  return handle ? std::optional(handle) : std::nullopt;
}

nb::bytes ToBytes(Result<std::string> encoded) {
  const std::string bytes = std::move(encoded).ValueOrThrow();
  return nb::bytes(bytes.data(), bytes.size());
}

Operation AddOp(const GraphBase& self, std::string_view op, const std::vector<Output>& inputs,
                const nb::dict& attrs, std::string_view name) {
  return self.graph.AddOp(op, {inputs.begin(), inputs.end()}, AttrsFromPython(op, attrs), name);
}

struct DeviceSetter {
  DeviceFunction function;
};

void BindDeviceSetter(nb::module_& module) {
  nb::class_<DeviceSetter>(module, "ReplicaDeviceSetter")
      .def("__init__",
           [](DeviceSetter* self, int ps_tasks, std::string ps_device, std::string worker_device,
              bool merge_devices, std::optional<std::vector<std::string>> ps_ops,
              std::optional<std::function<int(const Operation&)>> ps_strategy) {
             new (self) DeviceSetter{ReplicaDeviceSetter(
                 {ps_tasks, std::move(ps_device), std::move(worker_device), merge_devices,
                  std::move(ps_ops), ps_strategy.value_or(nullptr)})};
           })
      .def("__call__",
           [](const DeviceSetter& self, const Operation& op) { return self.function(op); });
}

void BindGraphBase(nb::module_& module) {
  nb::class_<Scope>(module, "Scope").def("exit", &Scope::Exit);
  nb::class_<GraphBase>(module, "GraphBase")
      .def(nb::init<>())
      .def("_add_op", &AddOp)
      .def("_add_constant",
           [](const GraphBase& self, const Tensor& value, std::string_view name) {
             return ops::Constant(self.graph, value, value.dtype(), name);
           })
      .def("_size", kOfGraph(&Graph::num_operations))
      .def("get_operations", kOfGraph(&Graph::operations))
      .def("_find_operation",
           [](const GraphBase& self, std::string_view name) {
             return IfAny(self.graph.FindOperation(name));
           })
      .def("_enter_name_scope", kOfGraph(&Graph::NameScope))
      .def("_enter_device",
           [](const GraphBase& self, std::string_view device) { return self.graph.Device(device); })
      .def("_enter_device_function",
           [](const GraphBase& self, DeviceFunction function) {
             return self.graph.Device(std::move(function));
           })
      .def("_enter_no_device", kOfGraph(&Graph::ClearDevice))
      .def("_enter_colocation",
           [](const GraphBase& self, std::optional<Operation> op, bool ignore_existing) {
             return self.graph.ColocateWith(op.value_or(Operation()), ignore_existing);
           })
      .def("_enter_control_dependencies", kOfGraph(&Graph::ControlDependencies))
      .def("_enter_no_control_dependencies", kOfGraph(&Graph::ClearControlDependencies))
      .def("_enter_container", kOfGraph(&Graph::Container))
      .def("_is_at_top_level",
           [](const GraphBase& self) { return builder::IsAtTopLevel(self.graph); })
      .def("_name_prefix", kOfGraph(&Graph::name_scope))
      .def("_set_finalized", kOfGraph(&Graph::Finalize))
      .def("_prevent_feeding", kOfGraph(&Graph::PreventFeeding))
      .def("_prevent_fetching", kOfGraph(&Graph::PreventFetching))
      .def("_is_feedable", kOfGraph(&Graph::IsFeedable))
      .def("_is_fetchable", kOfGraph(&Graph::IsFetchable))
      .def("_encode",
           [](const GraphBase& self, bool add_shapes) {
             GraphDef nodes = self.graph.ToGraphDef();
             if (add_shapes) AddOutputShapes(self.graph, nodes);
             return ToBytes(WithoutGil([&] { return EncodeGraphDef(nodes); }));
           })
      .def("_as_text",
           [](const GraphBase& self) {
             const GraphDef nodes = self.graph.ToGraphDef();
             return ToBytes(WithoutGil([&] { return GraphDefAsText(nodes); }));
           })
      .def("unique_name", kOfGraph(&Graph::UniqueName), nb::arg("name"),
           nb::arg("mark_as_used") = true)
      .def_prop_ro("_container", kOfGraph(&Graph::container))
      .def_prop_ro("finalized", kOfGraph(&Graph::finalized))
      .def_prop_rw("_seed", kOfGraph(&Graph::seed), kOfGraph(&Graph::set_seed));
}

void BindOperationBase(nb::module_& module) {
  nb::class_<OperationBase>(module, "OperationBase")
      .def("__init__",
           [](OperationBase* self, const Graph& graph, int id) {
             if (id < 0 || id >= graph.num_operations()) throw nb::index_error();
             new (self) OperationBase{graph.operation(id)};
           })
      .def_prop_ro("name", kOfOp(&Operation::name))
      .def_prop_ro("type", kOfOp(&Operation::type))
      .def_prop_ro("device", kOfOp(&Operation::device))
      .def_prop_ro("inputs", kOfOp(&Operation::inputs))
      .def_prop_ro("control_inputs", kOfOp(&Operation::control_inputs))
      .def_prop_ro("_id", kOfOp(&Operation::id))
      .def("_output_types",
           [](const OperationBase& self) {
             std::vector<std::pair<int, bool>> types;
             for (const Output& output : self.op.outputs()) {
               types.emplace_back(static_cast<int>(output.dtype()), output.is_ref());
             }
             return types;
           })
      .def(
          "_is_in_function",
          [](const OperationBase& self) { return builder::IsInFunction(builder::NodeOf(self.op)); })
      .def("_colocation_groups", kOfOp(&Operation::colocation_groups))
      .def("_assign_device", kOfOp(&Operation::set_device))
      .def("_add_control_input", kOfOp(&Operation::AddControlInput))
      .def("_find_attr",
           [](const OperationBase& self, std::string_view name) {
             const AttrValue* value = self.op.attrs().Find(name);
             return value == nullptr ? nb::none() : ToPython(*value);
           })
      .def("_decode_attr",
           [](const OperationBase& self, std::string_view name, const nb::bytes& value) {
             self.op.SetAttr(name, DecodeAttrValue(View(value)).ValueOrThrow());
           })
      .def("_encode", [](const OperationBase& self) {
        return ToBytes(EncodeGraphDef({{self.op.ToNodeDef()}}));
      });
}

void BindTensorBase(nb::module_& module) {
  nb::class_<TensorBase>(module, "TensorBase")
      .def("__init__",
           [](TensorBase* self, const Operation& op, int index) {
             if (index < 0 || index >= op.num_outputs()) throw nb::index_error();
             new (self) TensorBase{op.output(index)};
           })
      .def_prop_ro("name", kOfOutput(&Output::name))
      .def_prop_ro("value_index", kOfOutput(&Output::index))
      .def_prop_ro("shape", kOfOutput(&Output::shape))
      .def("consumers", kOfOutput(&Output::consumers))
      .def("_refine_shape", kOfOutput(&Output::set_shape));
}

using DeviceParts = std::tuple<std::optional<std::string>, std::optional<int>, std::optional<int>,
                               std::optional<std::string>, std::optional<int>>;

}  // namespace

void BindGraph(nb::module_& module) {
  BindGraphBase(module);
  BindDeviceSetter(module);
  BindOperationBase(module);
  BindTensorBase(module);
  module.def("constant_value", &ConstantValue);
  module.def("constant_value_as_shape", &ConstantValueAsShape);
  module.def("encode_tensor",
             [](const Tensor& tensor) { return ToBytes(EncodeTensorProto(tensor)); });
  module.def("decode_tensor",
             [](const nb::bytes& bytes) { return DecodeTensorProto(View(bytes)).ValueOrThrow(); });
  module.def("parse_device", [](std::string_view text) {
    const DeviceName name = DeviceName::Parse(text).ValueOrThrow();
    return DeviceParts(name.job, name.replica, name.task, name.type, name.index);
  });
  module.def("format_device", [](const DeviceParts& parts) {
    const auto& [job, replica, task, type, index] = parts;
    return ToString(DeviceName{job, replica, task, type, index});
  });
}

}  // namespace shoal::python
