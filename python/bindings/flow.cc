#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include <map>

#include "areas.h"
#include "builder/autodiff/gradient_registry.h"
#include "builder/core/scopes.h"
#include "casters.h"
#include "shoal/control_flow.h"
#include "shoal/tensor_array.h"

namespace shoal::python {
namespace {

using Branch = std::function<Outputs()>;
// A gradient's values, indices and dense shape, as far as it has them.
using GradientParts =
    std::tuple<std::optional<Output>, std::optional<Output>, std::optional<Output>>;

Gradient FromParts(const GradientParts& parts) {
  const auto& [values, indices, dense_shape] = parts;
  return IndexedSlices{values.value_or(Output()), indices.value_or(Output()),
                       dense_shape.value_or(Output())};
}

std::vector<GradientParts> ToParts(const std::vector<Gradient>& gradients) {
  std::vector<GradientParts> all;
  for (const Gradient& gradient : gradients) {
    const auto& [values, indices, dense_shape] = gradient.slices();
    all.emplace_back(values, indices, dense_shape);
  }
  return all;
}

std::vector<Gradient> FromParts(const std::vector<GradientParts>& all) {
  std::vector<Gradient> gradients;
  gradients.reserve(all.size());
  for (const GradientParts& parts : all) gradients.push_back(FromParts(parts));
  return gradients;
}

using PythonGradient =
    std::function<std::vector<GradientParts>(Operation, std::vector<GradientParts>)>;
// With the names that they are registered under.
using PythonGradients = std::vector<std::pair<std::string, PythonGradient>>;

void UsePythonGradients(const PythonGradients& named, GradientOptions& options) {
  options.override_gradient =
      [functions = std::map<std::string, PythonGradient>(named.begin(), named.end())](
          const Operation& op,
          const std::vector<Gradient>& arrived) -> std::optional<std::vector<Gradient>> {
    const AttrValue* renamed = op.attrs().Find(builder::kGradientNameAttr);
    const std::string& name = renamed != nullptr ? renamed->AsString() : op.type();
    const auto found = functions.find(name);
    if (found == functions.end()) return std::nullopt;
    return FromParts(found->second(op, ToParts(arrived)));
  };
}

void BindBranchesAndLoops(nb::module_& module) {
  nb::class_<LoopOptions>(module, "LoopOptions").def(nb::init<int, bool, std::string>());
  module
      .def("cond",
           nb::overload_cast<const Output&, const Branch&, const Branch&, std::string_view>(&Cond))
      .def("case",
           [](const std::vector<std::pair<Output, Branch>>& pairs,
              const std::optional<Branch>& otherwise, bool exclusive, std::string_view name) {
             std::vector<CaseBranch> branches;
             branches.reserve(pairs.size());
             for (const auto& [predicate, build] : pairs) branches.push_back({predicate, build});
             return Case(branches, otherwise.value_or(nullptr), exclusive, name);
           })
      .def("while_loop",
           [](const std::function<Output(const Outputs&)>& condition,
              const std::function<Outputs(const Outputs&)>& body, const Outputs& initial,
              std::vector<PartialShape> invariants, std::optional<Output> limit,
              const LoopOptions& loop) {
             WhileOptions options = {.shape_invariants = std::move(invariants), .loop = loop};
             if (limit) options.maximum_iterations = *limit;
             return WhileLoop(condition, body, initial, options);
           })
      .def("map_fn", &MapFn)
      .def("foldl", &Foldl)
      .def("foldr", &Foldr)
      .def("scan", &Scan);
}

void BindTensorArray(nb::module_& module) {
  nb::class_<TensorArrayOptions>(module, "TensorArrayOptions")
      .def(nb::init<bool, bool, bool, PartialShape, bool, std::string, std::string>());
  nb::class_<TensorArray>(module, "TensorArray")
      .def(nb::init<const Graph&, DType, const Input&, const TensorArrayOptions&>())
      .def(nb::init<DType, const Output&, const Output&, const TensorArrayOptions&>())
      .def_prop_ro("dtype", &TensorArray::dtype)
      .def_prop_ro("handle", &TensorArray::handle)
      .def_prop_ro("flow", &TensorArray::flow)
      .def_prop_ro("element_shape", &TensorArray::element_shape)
      .def_prop_ro("dynamic_size", &TensorArray::dynamic_size)
      .def("with_flow", &TensorArray::WithFlow)
      .def("size", &TensorArray::Size)
      .def("read", &TensorArray::Read)
      .def("gather", &TensorArray::Gather)
      .def("stack", &TensorArray::Stack)
      .def("concat", &TensorArray::Concat)
      .def("write", &TensorArray::Write)
      .def("scatter", &TensorArray::Scatter)
      .def("unstack", &TensorArray::Unstack)
      .def("split", &TensorArray::Split)
      .def("grad", &TensorArray::Grad)
      .def("close", &TensorArray::Close);
}

void BindGradients(nb::module_& module) {
  module
      .def("gradients",
           [](const Outputs& ys, const Outputs& xs, const std::vector<GradientParts>& grad_ys,
              Outputs stop_gradients, bool colocate, bool gate, std::string name,
              const PythonGradients& python_gradients) {
             GradientOptions options = {.stop_gradients = std::move(stop_gradients),
                                        .colocate_gradients_with_ops = colocate,
                                        .gate_gradients = gate,
                                        .name = std::move(name)};
             options.grad_ys = FromParts(grad_ys);
             UsePythonGradients(python_gradients, options);
             return ToParts(Gradients(ys, xs, options));
           })
      .def("override_gradients",
           [](const Graph& graph, const std::vector<std::pair<std::string, std::string>>& names) {
             return builder::OverrideGradients(graph.state(), {names.begin(), names.end()});
           })
      .def("dense_gradient", [](const GradientParts& parts) { return FromParts(parts).dense(); })
      .def("differentiable_ops", [] {
        std::vector<std::string> ops;
        for (const auto& [op, function] : BuiltinGradients().functions()) {
          if (function != nullptr) ops.push_back(op);
        }
        return ops;
      });
}

}  // namespace

void BindFlow(nb::module_& module) {
  BindBranchesAndLoops(module);
  BindTensorArray(module);
  BindGradients(module);
}

}  // namespace shoal::python
