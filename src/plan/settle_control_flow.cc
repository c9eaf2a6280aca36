#include "plan/settle_control_flow.h"

#include <map>

#include "graph/frames.h"

namespace shoal {
namespace {

class Settler {
 public:
  Settler(Dataflow& graph, const OpRegistry& ops)
      : graph_(graph), ops_(ops), consumers_(graph.size()) {
    for (int id = 0; id < graph.size(); ++id) NoteInputs(id);
  }

  void FollowInput(int id) {
    Node& node = graph_[id];
    const Node& input = graph_[node.inputs[0].node];
    // An Enter has yet to move, and follows its consumers.
    if (input.role() != OpRole::kEnter) node.task = input.task;
  }

  void FollowConsumers(int id) {
    const EdgeType type = graph_[id].types.outputs[0];
    const bool is_tied = type.is_ref || type.dtype == DType::kResource;
    if (is_tied && !FeedsSomeIterations(graph_[id])) return;

    std::map<int, int> copies;
    if (is_tied) copies[graph_[id].task] = id;
    for (const int consumer : std::vector(consumers_[id])) {
      const int task = graph_[consumer].task;
      if (copies.empty()) graph_[id].task = task;
      const auto [copy, is_new] = copies.try_emplace(task, id);
      if (is_new && task != graph_[id].task) copy->second = CopyTo(id, task);
      for (Endpoint& input : graph_[consumer].inputs) {
        if (input.node == id) input.node = copy->second;
      }
      for (int& input : graph_[consumer].control_inputs) {
        if (input == id) input = copy->second;
      }
    }
  }

 private:
  void NoteInputs(int id) {
    for (const Endpoint input : graph_[id].inputs) consumers_[input.node].push_back(id);
    for (const int input : graph_[id].control_inputs) consumers_[input].push_back(id);
  }

  int CopyTo(int id, int task) {
    Node copy = graph_[id];
    copy.name = StrCat("_", copy.name, "/on_task_", task);
    copy.task = task;
    // Only a variable's value can go to another task.
    if (copy.types.outputs[0].is_ref) {
      copy.op = ops_.Find(copy.role() == OpRole::kEnter ? "Enter" : "NextIteration");
      copy.types.inputs[0].is_ref = copy.types.outputs[0].is_ref = false;
    }
    graph_.nodes.push_back(std::move(copy));
    consumers_.emplace_back();
    NoteInputs(graph_.size() - 1);
    return graph_.size() - 1;
  }

  Dataflow& graph_;
  const OpRegistry& ops_;
  std::vector<std::vector<int>> consumers_;
};

}  // namespace

void SettleControlFlow(Dataflow& graph, const std::vector<int>& order, const OpRegistry& ops) {
  Settler settler(graph, ops);
  for (const int id : order) {
    if (graph[id].role() == OpRole::kSwitch || graph[id].role() == OpRole::kExit)
      settler.FollowInput(id);
  }
  for (const int id : order) {
    if (graph[id].role() == OpRole::kNextIteration) settler.FollowConsumers(id);
  }
  // Inner loops first, so that a constant of nested loops is copied all the way out.
  for (auto id = order.rbegin(); id != order.rend(); ++id) {
    if (graph[*id].role() == OpRole::kEnter) settler.FollowConsumers(*id);
  }
}

}  // namespace shoal
