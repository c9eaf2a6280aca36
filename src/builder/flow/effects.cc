#include "builder/flow/effects.h"

#include <algorithm>
#include <span>

#include "builder/core/scopes.h"
#include "shoal/ops.h"

namespace shoal::builder {
namespace {

// Tensor arrays and stacks that a function makes for itself are ordered by their own edges.
bool UsesOuterResource(const NodeState& node) {
  return std::ranges::any_of(node.inputs, [&](const Output& input) {
    return input.dtype() == DType::kResource &&
           FunctionOf(NodeOf(Uncaptured(input)).region) != FunctionOf(node.region);
  });
}

bool HasEffect(const NodeState& node) {
  const std::string& op = node.op->name;
  return node.outputs.empty() || node.op->moves_elements || op == "Print" || op == "PyFunc" ||
         op == "EagerPyFunc" || op == "ResourceCountUpTo";
}

// The region directly inside `outer` that holds `op`; null if `outer` itself does.
Region* ChildHolding(const Region* outer, const Operation& op) {
  Region* region = NodeOf(op).region;
  if (region == outer) return nullptr;
  while (region->parent() != outer) region = region->parent();
  return region;
}

Operation Chain(Region* region, std::span<const Operation> ops, Operation last);

// A further loop variable makes each iteration wait for the effects of the one before.
Operation ChainLoop(LoopRegion& loop, std::span<const Operation> ops, const Operation& before) {
  const Graph graph = ops[0].graph();
  const Scope outside = InRegion(graph.state(), loop.parent());
  const Output start = ops::Constant(graph, true, DType::kBool, "effects");
  if (before) start.op().AddControlInput(before);
  LoopVariable token = loop.Begin(start, {});
  const Scope inside = InRegion(graph.state(), &loop);
  loop.Fork(token);
  loop.Close(token, ops::After({Chain(&loop, ops, token.merge.op())}, token.current));
  loop.AddExit(token);
  return token.exit.op();
}

// Runs `ops`, which lie within `region`, one after another from `last` on. Gives the new last one.
Operation Chain(Region* region, std::span<const Operation> ops, Operation last) {
  while (!ops.empty()) {
    Region* child = ChildHolding(region, ops[0]);
    size_t count = 1;
    while (child != nullptr && count < ops.size() && ChildHolding(region, ops[count]) == child) {
      ++count;
    }
    if (auto* loop = dynamic_cast<LoopRegion*>(child)) {
      last = ChainLoop(*loop, ops.first(count), last);
    } else if (auto* branch = dynamic_cast<BranchRegion*>(child)) {
      last = branch->TriggerAfter(Chain(branch, ops.first(count), last));
    } else {
      if (last) ops[0].AddControlInput(last);
      last = ops[0];
    }
    ops = ops.subspan(count);
  }
  return last;
}

}  // namespace

Operation OrderEffects(const Graph& graph, FunctionRegion& function, int first_id) {
  std::vector<Operation> ordered;
  bool changes_resource = false;
  for (int id = first_id, end = graph.num_operations(); id < end; ++id) {
    const Operation op = graph.operation(id);
    const NodeState& node = NodeOf(op);
    if (!node.op->is_stateful || FunctionOf(node.region) != &function) continue;
    const bool uses_resource = UsesOuterResource(node);
    changes_resource |= uses_resource && HasEffect(node);
    if (uses_resource || HasEffect(node)) ordered.push_back(op);
  }
  if (!changes_resource) std::erase_if(ordered, [](auto& op) { return !HasEffect(NodeOf(op)); });
  return Chain(&function, ordered, {});
}

}  // namespace shoal::builder
