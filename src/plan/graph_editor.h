#pragma once

#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "graph/dataflow.h"
#include "kernel/op_registry.h"

namespace shoal {

// What the passes that replace some nodes by others share. Ids stay as they are, and a node that is
// no longer needed stays too, until the planner prunes the graph again. A reference to a node lasts
// only until the next Add.
class GraphEditor {
 public:
  // An edge, by the node that it leads to.
  struct Use {
    static constexpr int kControl = -1;

    int node;
    int input;
  };

  // `targets` must run whether or not they are used. `spared_tasks` get none of Shoal's own ops.
  GraphEditor(Dataflow& graph, const OpRegistry& ops, std::span<const int> targets,
              const std::set<int>& spared_tasks);

  const OpRegistry& ops() const { return ops_; }
  // See TopologicalOrder.
  std::vector<int> Order() const { return TopologicalOrder(graph_).ValueOrThrow(); }
  const std::vector<Node>& nodes() const { return graph_.nodes; }
  int size() const { return graph_.size(); }
  const Node& operator[](int id) const { return graph_[id]; }
  DType TypeOf(Endpoint output) const { return graph_.TypeOf(output).dtype; }
  bool IsSpared(int task) const { return spared_tasks_.contains(task); }

  bool Is(int id, std::string_view op) const { return graph_[id].op->name == op; }
  // The output that `output` only passes on, through any identities on any tasks.
  Endpoint Origin(Endpoint output) const;
  // The same, and through the Enters of any loops, so it may lie in another frame.
  Endpoint OutermostOrigin(Endpoint output) const;
  // Whether its consumer may be given a ref variable, to read when it runs. Identities and control
  // flow pass one on unread.
  bool IsRefVariable(Endpoint output) const;
  // Whether that holds for any input of the node.
  bool ReadsRefVariable(int id) const;
  // Null unless it is a constant.
  const Tensor* ConstantAt(Endpoint output) const;
  // The value of a constant that is one int32 or int64.
  std::optional<int64_t> IntegerAt(Endpoint output) const;

  // Not for a constant.
  const std::vector<Use>& UsesOf(int id) const { return uses_[id]; }
  // Whether one data edge is all that needs the node, so that it may become part of its consumer.
  bool HasOneUse(int id) const;
  bool IsTarget(int id) const { return targets_.contains(id); }

  // Whether it may be a member of a composite node on `task`. One that reads a ref itself may not,
  // as it is the one to blame if the variable has no value.
  bool CanMerge(int id, int task) const;
  // The node behind input `input` of node `id`, if it is an `op` that only that edge needs, and may
  // be merged with it.
  std::optional<int> PrivateSource(int id, int input, std::string_view op) const;

  // Turns node `id` into the composite `op` (kernel/composite_kernel.h) of `members`, whose inputs
  // come before them. Its outputs are those of the last member, and it waits for all that they do,
  // but for the identities among them. One that is such an `op` itself adds its own members.
  void Merge(int id, std::string_view op, const std::vector<int>& members);
  // The same, but adds a node whose outputs are all that others take from the members. These may
  // include identities and NoOps. None may be a target, or lead to another by way of other nodes.
  void MergeAll(std::string_view op, const std::vector<int>& members);
  // Adds `later` nodes, which follow node `id`, to its members. They no longer wait for what the
  // identities among them do, but their consumers still do. The outputs of `ends` that others take
  // become outputs of node `id`, after its own. The first replaces `spent`, if that is given; there
  // must then be one, and only the later nodes may take `spent`.
  void Hoist(int id, std::string_view op, const std::vector<int>& later, std::span<const int> ends,
             std::optional<int> spent = {});
  // Its consumers take its first input instead, and what waits for it waits for that.
  void Bypass(int id);

  // These two throw Error if `attrs` do not fit the op.
  int Add(std::string_view op, Attrs attrs, std::vector<Endpoint> inputs, int task);
  // The node keeps its name, its control edges and its consumers.
  void Replace(int id, std::string_view op, Attrs attrs, std::vector<Endpoint> inputs);
  void SetInput(int id, int input, Endpoint source);
  void SetTask(int id, int task) { graph_[id].task = task; }
  // Makes node `id` wait for all that `other` waits for.
  void CopyControlInputs(int other, int id);
  // Every consumer of `from` but the node of `to` takes `to` instead.
  void Redirect(Endpoint from, Endpoint to);

 private:
  // The attrs and inputs of a composite node.
  std::pair<Attrs, std::vector<Endpoint>> Compose(std::string_view op,
                                                  const std::vector<int>& members,
                                                  const std::vector<Endpoint>& results) const;
  void FollowVariables();
  void AddControlInput(int id, int source);
  void Connect(int id);
  void Disconnect(int id, int input);

  Dataflow& graph_;
  const OpRegistry& ops_;
  const std::set<int> targets_;
  const std::set<int>& spared_tasks_;
  std::vector<std::vector<Use>> uses_;
  // The nodes of control flow that may pass a ref variable on.
  std::set<int> variable_passages_;
};

}  // namespace shoal
