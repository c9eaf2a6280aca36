#include "builder/flow/function_region.h"

#include <algorithm>
#include <unordered_set>

#include "builder/core/scopes.h"
#include "builder/flow/effects.h"
#include "shoal/function.h"
#include "shoal/ops.h"

namespace shoal::builder {
namespace {

bool IsCaptureOf(const FunctionRegion& function, const Operation& op) {
  return NodeOf(op).region == &function && NodeOf(op).part == FlowPart::kCapture;
}

void RequireCallable(const FunctionRegion& function, const Operation& op) {
  const NodeState& node = NodeOf(op);
  if (FunctionOf(node.region) != &function) {
    Refuse("function '", function.name(), "' cannot have a control dependency on '", node.name,
           "', which is outside it");
  }
  if (!node.inputs.empty() && node.op->inputs[0].type.is_ref && !node.inputs[0].is_ref()) {
    RefuseType(Describe(node), " needs the ref variable '", Uncaptured(node.inputs[0]).op().name(),
               "' itself, which a function can only read; make it with use_resource");
  }
}

}  // namespace

Output FunctionRegion::MakeCapture(const Output& outer) { return ops::Identity(outer, "capture"); }

Output FunctionRegion::Release(const Output& value) const {
  if (NodeOf(value).part == FlowPart::kCapture) return NodeOf(value).repeats;
  const std::optional<Tensor> constant = ConstantValue(value);
  if (!constant) {
    Refuse("'", value.name(), "' belongs to the function '", name_,
           "' and cannot be used outside it; return it from the function instead");
  }
  const Scope outside = InRegion(*NodeOf(value).graph, nullptr);
  return ops::Constant(value.graph(), *constant);
}

const FunctionRegion* FunctionOf(const Region* region) {
  for (; region != nullptr; region = region->parent()) {
    if (const auto* function = dynamic_cast<const FunctionRegion*>(region)) return function;
  }
  return nullptr;
}

std::vector<Operation> Ancestors(std::vector<Operation> roots,
                                 const std::function<bool(const Operation&)>& is_border) {
  std::unordered_set<Operation> seen;
  std::vector<Operation> found;
  while (!roots.empty()) {
    const Operation op = roots.back();
    roots.pop_back();
    if (!seen.insert(op).second) continue;
    found.push_back(op);
    if (is_border(op)) continue;
    for (const Output& input : op.inputs()) roots.push_back(input.op());
    for (const Operation& before : op.control_inputs()) roots.push_back(before);
  }
  std::ranges::sort(found, {}, &Operation::id);
  return found;
}

TracedFunction TraceFunction(
    const Graph& graph, std::string_view name, const std::vector<DType>& arguments,
    const std::function<std::vector<Output>(const std::vector<Output>&)>& build) {
  const Scope at_root = graph.NameScope("");
  const std::string unique = graph.UniqueName(name);
  const Scope named = graph.NameScope(unique + '/');
  auto& function = AddRegion<FunctionRegion>(graph.state(), ScopesOf(graph.state()).region, unique);
  const Scope inside = InRegion(graph.state(), &function);
  const int first_id = graph.num_operations();

  std::vector<Output> parameters;
  parameters.reserve(arguments.size());
  for (const DType dtype : arguments) {
    parameters.push_back(ops::Placeholder(graph, dtype, PartialShape::Unknown(), "args"));
  }
  std::vector<Output> results = build(parameters);
  std::vector<Operation> effects;
  if (const Operation last = OrderEffects(graph, function, first_id)) effects.push_back(last);
  std::vector<Operation> roots = effects;
  for (Output& result : results) {
    if (result.graph() != graph) Refuse("'", result.name(), "' must be from the same graph");
    result = Capture(&function, result);
    roots.push_back(result.op());
  }

  TracedFunction traced;
  const auto is_capture = [&](const Operation& op) { return IsCaptureOf(function, op); };
  for (const Operation& op : Ancestors(std::move(roots), is_capture)) {
    RequireCallable(function, op);
    if (!is_capture(op)) continue;
    parameters.push_back(op.output());
    traced.captures.push_back(op.input(0));
  }
  traced.function = MakeFunction(unique, parameters, results, effects);
  return traced;
}

}  // namespace shoal::builder
