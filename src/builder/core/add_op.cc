#include <algorithm>

#include "builder/core/inference.h"
#include "builder/core/scopes.h"
#include "builder/flow/region.h"
#include "graph/dataflow.h"
#include "ops/builtin_ops.h"

namespace shoal {
namespace builder {
namespace {

const OpDefinition& FindOp(std::string_view name) {
  const OpDefinition* op = BuiltinOps().Find(name);
  if (op == nullptr || op->origin == OpOrigin::kPlanner) {
    throw Error(NotFound("Shoal has no op '", name, "'; dir(tf.raw_ops) lists those that it has"));
  }
  return *op;
}

std::string NameNode(const Graph& graph, std::string_view name) {
  if (!IsValidNodeName(name) || name == "/") Refuse("'", name, "' is not a valid node name");
  if (!name.ends_with('/')) return graph.UniqueName(name);
  std::string whole(name.substr(0, name.size() - 1));
  // Usually a name scope has claimed it already.
  if (ClaimName(graph.state(), whole, false) == whole) ClaimName(graph.state(), whole);
  return whole;
}

// Checks `inputs` against the op, and makes constants of those that are values.
void ConnectInputs(const Graph& graph, const std::vector<Input>& inputs, NodeState& node) {
  for (const auto& [name, value] : node.attrs) {
    if (!name.starts_with('_') && node.op->FindAttr(name) == nullptr) {
      Refuse("it has no attr '", name, "'");
    }
  }
  const std::vector<InputSlot> slots = InferAttrs(*node.op, inputs, node.attrs);
  const Signature types = ResolveSignature(*node.op, node.attrs).ValueOrThrow();
  node.outputs.resize(types.outputs.size());
  for (size_t i = 0; i < types.outputs.size(); ++i) node.outputs[i].type = types.outputs[i];
  node.inputs.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto [arg, position] = slots[i];
    const EdgeType wanted = types.inputs[i];
    Output input = inputs[i].output();
    if (!input) {
      const Scope under_node = graph.NameScope(node.name + '/');
      const Attrs attrs = {{"dtype", wanted.dtype}, {"value", inputs[i].ValueAs(wanted.dtype)}};
      const std::string name = position < 0 ? StrCat(arg->name) : StrCat(arg->name, '_', position);
      input = graph.AddOp("Const", {}, attrs, name).output();
    }
    if (NodeOf(input).graph != node.graph) {
      Refuse("input '", input.name(), "' must be from the same graph");
    }
    if (const EdgeType given = StateOf(input).type;
        given.dtype != wanted.dtype || (wanted.is_ref && !given.is_ref)) {
      RefuseType("input '", arg->name, "' must have type ", wanted, ", but '", input.name(),
                 "' has type ", given);
    }
    node.inputs.push_back(input);
  }
}

// An op that takes a variable runs where that is.
Scope ColocateWithVariable(const Graph& graph, const NodeState& node) {
  if (node.inputs.empty() || !node.op->inputs[0].type.is_ref) return {};
  return graph.ColocateWith(node.inputs[0].op());
}

// A gradient loop needs the shape of a forward value. Measured in the forward loop, only that shape
// has to be kept.
Output ForwardValueToMeasure(const OpDefinition& op, const std::vector<Input>& inputs,
                             const Region* region) {
  if (!op.reads_only_shapes || inputs.size() != 1 || !inputs[0].output()) return {};
  const Output value = Uncaptured(inputs[0].output());
  const bool is_measure = op.name == "Shape" || op.name == "Size" || op.name == "Rank";
  return is_measure && GradientLoopFor(value, region) != nullptr ? value : Output();
}

}  // namespace
}  // namespace builder

Operation Graph::AddOp(std::string_view op, const std::vector<Input>& inputs, Attrs attrs,
                       std::string_view name) const {
  builder::RequireNotFinalized(*state_);
  const OpDefinition& definition = builder::FindOp(op);
  const builder::ThreadScopes& scopes = builder::ScopesOf(*state_);
  if (const Output value = builder::ForwardValueToMeasure(definition, inputs, scopes.region)) {
    const Scope forward = builder::InRegion(*state_, builder::NodeOf(value).region);
    const Scope beside = builder::PlaceLike(value.op());
    return AddOp(op, {value}, std::move(attrs), name);
  }

  auto node = std::make_unique<detail::NodeState>();
  node->graph = state_.get();
  node->op = &definition;
  node->name = builder::NameNode(*this, name.empty() ? op : name);
  node->attrs = std::move(attrs);
  const auto blame = [&](const Error& error) {
    return Status(error.code(), StrCat(builder::Describe(*node), ": ", error.status().message()),
                  node->name);
  };
  try {
    builder::ConnectInputs(*this, inputs, *node);
    builder::InferOutputs(*node);
  } catch (const TypeError& error) {
    throw TypeError(blame(error));
  } catch (const Error& error) {
    throw Error(blame(error));
  }

  const Scope colocated = builder::ColocateWithVariable(*this, *node);
  node->controls = scopes.controls;
  if (scopes.controls) node->control_inputs = builder::ControlInputsFor(scopes, node->inputs);
  builder::JoinRegion(scopes.region, *node);
  builder::ApplyScopes(scopes, *node);

  const Operation added(node.get());
  std::optional<builder::Construction> unplaced;
  if (builder::HasDeviceFunctions(scopes)) unplaced.emplace(*state_);
  builder::Publish(*state_, {&node, 1});
  if (unplaced) builder::CallDeviceFunctions(scopes, added);
  return added;
}

}  // namespace shoal
