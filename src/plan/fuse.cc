#include "plan/fuse.h"

#include <algorithm>
#include <map>

#include "kernel/fused_node.h"

namespace shoal {
namespace {

// A node that reads a ref itself stays apart: it is the one to blame if the variable has no value,
// and from another task the value would be asked for only when the whole group was ready.
FusedRole RoleOf(const Dataflow& graph, const Node& node, const OpRegistry& ops) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (graph.TypeOf(node.inputs[i]).is_ref && !node.types.inputs[i].is_ref)
      return FusedRole::kNone;
  }
  return FusedRoleOf(node.op->name, node.attrs, ops);
}

// The members of each group by the id of its last, in reverse order.
std::map<int, std::vector<int>> FindGroups(const Dataflow& graph, const std::vector<int>& order,
                                           const OpRegistry& ops) {
  // By node: the one group that holds all its uses so far.
  constexpr int kUnused = -1;
  constexpr int kNoGroup = -2;
  std::vector<int> user(graph.size(), kUnused);
  const auto use = [&](int id, int group) {
    user[id] = user[id] == kUnused || user[id] == group ? group : kNoGroup;
  };
  std::map<int, std::vector<int>> groups;
  for (auto id = order.rbegin(); id != order.rend(); ++id) {
    const Node& node = graph[*id];
    const FusedRole role = RoleOf(graph, node, ops);
    int group = kNoGroup;
    if (role != FusedRole::kNone) {
      const int wanted = user[*id];
      const bool joins = role != FusedRole::kUpdate && wanted >= 0 &&
                         graph[wanted].task == node.task &&
                         groups[wanted].size() < kMaxFusedMembers;
      group = joins ? wanted : *id;
      groups[group].push_back(*id);
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      use(node.inputs[i].node, i == 0 && role != FusedRole::kMap ? kNoGroup : group);
    }
    for (const int input : node.control_inputs) use(input, kNoGroup);
  }
  return groups;
}

Node FuseGroup(const Dataflow& graph, const std::vector<int>& ids, const OpRegistry& ops) {
  const Node& last = graph[ids.back()];
  Node fused = {.name = last.name, .device = last.device, .task = last.task};
  std::vector<DType> input_types;
  const auto add_input = [&](Endpoint input) {
    if (std::count(ids.begin(), ids.end(), input.node) != 0 ||
        std::count(fused.inputs.begin(), fused.inputs.end(), input) != 0) {
      return;
    }
    fused.inputs.push_back(input);
    input_types.push_back(graph.TypeOf(input).dtype);
  };
  if (RoleOf(graph, last, ops) == FusedRole::kUpdate) add_input(last.inputs[0]);
  std::vector<int>& after = fused.control_inputs;
  for (const int id : ids) {
    std::for_each(graph[id].inputs.begin(), graph[id].inputs.end(), add_input);
    after.insert(after.end(), graph[id].control_inputs.begin(), graph[id].control_inputs.end());
  }
  std::sort(after.begin(), after.end());
  after.erase(std::unique(after.begin(), after.end()), after.end());

  std::vector<Endpoint> values = fused.inputs;
  std::vector<FusedMember> members;
  for (const int id : ids) {
    FusedMember& member = members.emplace_back(FusedMember{&graph[id]});
    for (const Endpoint input : graph[id].inputs) {
      member.operands.push_back(std::find(values.begin(), values.end(), input) - values.begin());
    }
    values.push_back({id, 0});
  }
  FusedNode description = DescribeFusedNode(members, std::move(input_types), ops);
  fused.op = ops.Find(description.op);
  fused.attrs = std::move(description.attrs);
  fused.types = ResolveSignature(*fused.op, fused.attrs).ValueOrThrow();
  return fused;
}

}  // namespace

void FuseElementwise(Dataflow& graph, const OpRegistry& ops, const std::set<int>& spared_tasks) {
  std::vector<bool> keep(graph.size(), true);
  for (auto& [last, ids] : FindGroups(graph, TopologicalOrder(graph).ValueOrThrow(), ops)) {
    if (ids.size() == 1 || spared_tasks.contains(graph[last].task)) continue;
    std::reverse(ids.begin(), ids.end());
    graph[last] = FuseGroup(graph, ids, ops);
    for (const int id : ids) keep[id] = id == last;
  }
  graph.Retain(keep);
}

}  // namespace shoal
