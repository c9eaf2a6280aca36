#include "builder/core/initial_value.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "builder/core/scopes.h"

namespace shoal::builder {
namespace {

// The variable whose value `node` gives, or null.
Variable VariableRead(const NodeState& node) {
  if (node.op->name == "ReadVariableOp") return NodeOf(node.inputs[0]).variable;
  return node.variable && !node.variable.is_resource() ? node.variable : Variable();
}

// Nodes that work on a variable itself stay as they are, and so do branches and loops.
bool CanCopy(const NodeState& node) {
  if (node.region != nullptr) return false;
  if (node.op->role != OpRole::kOrdinary && node.op->role != OpRole::kIdentity) return false;
  return std::none_of(node.op->inputs.begin(), node.op->inputs.end(), [](const ArgSchema& arg) {
    return arg.type.is_ref || arg.type.fixed == DType::kResource;
  });
}

Operation Copy(const Operation& op, const std::vector<Input>& inputs, std::string_view suffix) {
  const Graph graph = op.graph();
  Attrs attrs;
  for (const AttrSchema& attr : NodeOf(op).op->attrs) attrs.Set(attr.name, op.attrs()[attr.name]);
  const Scope at_root = graph.NameScope("");
  const Scope beside = PlaceLike(op);
  const Scope after = graph.ControlDependencies(op.control_inputs());
  const Operation copy = graph.AddOp(op.type(), inputs, attrs, StrCat(op.name(), '_', suffix));
  for (const Output& output : op.outputs()) copy.output(output.index()).set_shape(output.shape());
  return copy;
}

}  // namespace

Output ReadingInitializedValues(const Output& value, std::string_view suffix) {
  // By id, so that inputs come first.
  std::map<int, Operation> affected;
  for (std::vector<Operation> stack = {value.op()}; !stack.empty();) {
    const Operation op = stack.back();
    stack.pop_back();
    const NodeState& node = NodeOf(op);
    if (!node.follows_variable || (!VariableRead(node) && !CanCopy(node))) continue;
    if (!affected.emplace(node.id, op).second || VariableRead(node)) continue;
    for (const Output& input : node.inputs) stack.push_back(input.op());
  }

  std::unordered_map<Output, Output> replaced;
  const auto replacement = [&](const Output& output) {
    const auto found = replaced.find(output);
    return found == replaced.end() ? output : found->second;
  };
  for (const auto& [id, op] : affected) {
    if (const Variable variable = VariableRead(NodeOf(op))) {
      if (variable.initial_value()) replaced[op.output()] = variable.InitializedValue();
      continue;
    }
    std::vector<Output> inputs = op.inputs();
    std::transform(inputs.begin(), inputs.end(), inputs.begin(), replacement);
    if (inputs == op.inputs()) continue;
    const Operation copy = Copy(op, {inputs.begin(), inputs.end()}, suffix);
    for (const Output& output : op.outputs()) replaced[output] = copy.output(output.index());
  }
  return replacement(value);
}

}  // namespace shoal::builder
