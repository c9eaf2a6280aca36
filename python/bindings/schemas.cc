#include "areas.h"
#include "casters.h"
#include "ops/builtin_ops.h"
#include "tensorflow/lower/lacks.h"

namespace shoal::python {
namespace {

std::vector<DType> AllowedTypes(const AttrSchema& attr) {
  std::vector<DType> dtypes;
  for (int number = 0; number <= static_cast<int>(DType::kUInt64); ++number) {
    const std::optional<DType> dtype = DTypeFromNumber(number);
    if (dtype && attr.allowed_types.Has(*dtype)) dtypes.push_back(*dtype);
  }
  return dtypes;
}

}  // namespace

void BindSchemas(nb::module_& module) {
  nb::class_<ArgSchema>(module, "ArgSchema")
      .def_ro("name", &ArgSchema::name)
      .def_prop_ro("dtype",
                   [](const ArgSchema& arg) {
                     return arg.type.type_attr.empty() ? std::optional(arg.type.fixed)
                                                       : std::nullopt;
                   })
      .def_prop_ro("type_attr", [](const ArgSchema& arg) { return arg.type.type_attr; })
      .def_prop_ro("count_attr", [](const ArgSchema& arg) { return arg.type.count_attr; })
      .def_prop_ro("is_type_list", [](const ArgSchema& arg) { return arg.type.is_type_list; })
      .def_prop_ro("is_ref", [](const ArgSchema& arg) { return arg.type.is_ref; });
  nb::class_<AttrSchema>(module, "AttrSchema")
      .def_ro("name", &AttrSchema::name)
      .def_prop_ro("kind", [](const AttrSchema& attr) { return ToString(attr.kind); })
      .def_prop_ro("default",
                   [](const AttrSchema& attr) {
                     return attr.default_value ? ToPython(*attr.default_value) : nb::none();
                   })
      .def_prop_ro("allowed_types", &AllowedTypes);
  nb::class_<OpSchema>(module, "OpSchema")
      .def_ro("name", &OpSchema::name)
      .def_ro("doc", &OpSchema::doc)
      .def_ro("inputs", &OpSchema::inputs)
      .def_ro("outputs", &OpSchema::outputs)
      .def_ro("attrs", &OpSchema::attrs)
      .def_ro("is_stateful", &OpSchema::is_stateful)
      .def_prop_ro("is_tensorflows",
                   [](const OpSchema& op) { return op.origin == OpOrigin::kTensorFlow; });
  module.def("what_node_lacks",
             [](const nb::bytes& node) { return WhatNodeLacks(View(node), BuiltinOps()); });
  module.def("ops_that_have_not_run", [] {
    std::vector<std::string> names;
    for (const OpDefinition* op : BuiltinOps().All()) {
      const bool has_kernel = op->kernel_function != nullptr || op->kernel_factory;
      if (has_kernel && !op->has_run) names.push_back(op->name);
    }
    return names;
  });
  module.def("op_names", [] {
    std::vector<std::string> names;
    for (const OpDefinition* op : BuiltinOps().All()) {
      if (op->origin != OpOrigin::kPlanner) names.push_back(op->name);
    }
    return names;
  });
  module.def(
      "find_op",
      [](std::string_view name) {
        const OpSchema* schema = BuiltinOps().FindSchema(name);
        return schema == nullptr ? std::nullopt : std::optional(schema);
      },
      nb::rv_policy::reference);
}

}  // namespace shoal::python
