#include "plan/prune.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "graph/stand_ins.h"

namespace shoal {
namespace {

// The work is in proportion to the step, not to the whole graph.
class Pruner {
 public:
  Pruner(const Dataflow& whole, int own_task, const OpRegistry& ops)
      : whole_(whole), own_task_(own_task), ops_(ops) {}

  Result<PrunedGraph> Run(const Placer& placer, const StepSignature& signature) {
    SHOAL_RETURN_IF_ERROR(AddFeeds(signature.feeds));
    for (const Endpoint fetch : signature.fetches) NeedOutput(fetch);
    for (const int target : signature.targets) NeedNode(target);
    for (size_t next = 0; next < needed_.size(); ++next) {
      const Node& node = whole_[needed_[next]];
      if (node.task < 0) return placer.FailureOf(needed_[next]);
      if (IsLacking(node)) return LackOf(node.name, node.attrs, node.device);
      for (const Endpoint input : node.inputs) NeedOutput(input);
      for (const int input : node.control_inputs) NeedNode(input);
    }

    // Nodes that are ready together then run in the order in which they were built.
    std::sort(needed_.begin(), needed_.end());
    for (size_t i = 0; i < needed_.size(); ++i)
      new_ids_[needed_[i]] = pruned_.graph.size() + static_cast<int>(i);
    pruned_.graph.nodes.reserve(pruned_.graph.nodes.size() + needed_.size() +
                                signature.fetches.size());
    for (const int id : needed_) SHOAL_RETURN_IF_ERROR(CopyNode(id));
    for (size_t i = 0; i < signature.fetches.size(); ++i) {
      AddBoundary("_Retval", i, signature.fetches[i], {NewOutput(signature.fetches[i])});
    }
    for (const int target : signature.targets) pruned_.targets.push_back(NewNode(target));
    return std::move(pruned_);
  }

 private:
  Status AddFeeds(const std::vector<Endpoint>& feeds) {
    for (size_t i = 0; i < feeds.size(); ++i) {
      if (!feed_nodes_.emplace(feeds[i], AddBoundary("_Arg", i, feeds[i], {})).second) {
        return InvalidArgument("'", whole_.NameOf(feeds[i]), "' is fed twice");
      }
    }
    return OkStatus();
  }

  int AddBoundary(const char* op, size_t index, Endpoint tensor, std::vector<Endpoint> inputs) {
    return pruned_.graph.Add(StrCat(op, "_", index), *ops_.Find(op),
                             {{"T", whole_.TypeOf(tensor).dtype},
                              {"index", index},
                              {"tensor_name", whole_.NameOf(tensor)}},
                             std::move(inputs), own_task_);
  }

  bool IsReplaced(int id) const {
    return whole_[id].op->stands_for_feed && feed_nodes_.contains({id, 0});
  }

  Endpoint SourceOf(Endpoint output) const {
    return feed_nodes_.contains(output) ? output : NamedBy(whole_, output);
  }

  void NeedOutput(Endpoint output) {
    output = SourceOf(output);
    if (!feed_nodes_.contains(output)) NeedNode(output.node);
  }
  void NeedNode(int id) {
    if (!IsReplaced(id) && new_ids_.emplace(id, -1).second) needed_.push_back(id);
  }
  int NewNode(int id) const { return IsReplaced(id) ? feed_nodes_.at({id, 0}) : new_ids_.at(id); }
  Endpoint NewOutput(Endpoint output) const {
    output = SourceOf(output);
    const auto fed = feed_nodes_.find(output);
    return fed != feed_nodes_.end() ? Endpoint{fed->second, 0}
                                    : Endpoint{new_ids_.at(output.node), output.index};
  }

  Status CopyNode(int id) {
    Node& node = pruned_.graph.nodes.emplace_back(whole_[id]);
    if (node.op->origin == OpOrigin::kPlanner)
      return BlameNode(node, InvalidArgument("only the planner may use this op"));
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.types.inputs[i].is_ref && feed_nodes_.contains(node.inputs[i])) {
        return BlameNode(node,
                         InvalidArgument("it needs the variable '", whole_.NameOf(node.inputs[i]),
                                         "' itself, so that cannot be fed"));
      }
      node.inputs[i] = NewOutput(node.inputs[i]);
    }
    for (int& input : node.control_inputs) input = NewNode(input);
    if (NamesOutputs(whole_, id)) {
      // Only control edges are left on it, and they need no values.
      for (const Endpoint input : std::exchange(node.inputs, {}))
        node.control_inputs.push_back(input.node);
      node.op = ops_.Find("NoOp");
      node.types = {};
      node.attrs = {};
    }
    return OkStatus();
  }

  const Dataflow& whole_;
  const int own_task_;
  const OpRegistry& ops_;
  PrunedGraph pruned_;
  std::map<Endpoint, int> feed_nodes_;
  std::vector<int> needed_;
  std::unordered_map<int, int> new_ids_;
};

Status CheckFits(const Dataflow& graph, const StepSignature& signature) {
  const auto has_node = [&](int id) { return id >= 0 && id < graph.size(); };
  const auto has_output = [&](Endpoint output) {
    return has_node(output.node) &&
           static_cast<size_t>(output.index) < graph[output.node].types.outputs.size() &&
           graph.TypeOf(output).dtype != DType::kInvalid;
  };
  const bool fits = std::all_of(signature.feeds.begin(), signature.feeds.end(), has_output) &&
                    std::all_of(signature.fetches.begin(), signature.fetches.end(), has_output) &&
                    std::all_of(signature.targets.begin(), signature.targets.end(), has_node);
  return fits ? OkStatus() : NotFound("a feed, fetch or target is not in the session's graph");
}

}  // namespace

Result<PrunedGraph> Prune(const Dataflow& whole, const Placer& placer,
                          const StepSignature& signature, int own_task, const OpRegistry& ops) {
  SHOAL_RETURN_IF_ERROR(CheckFits(whole, signature));
  return Pruner(whole, own_task, ops).Run(placer, signature);
}

std::vector<bool> Ancestors(const Dataflow& graph, std::vector<int> roots) {
  std::vector<bool> marked(graph.size());
  while (!roots.empty()) {
    const int id = roots.back();
    roots.pop_back();
    if (marked[id]) continue;
    marked[id] = true;
    for (const Endpoint input : graph[id].inputs) roots.push_back(input.node);
    roots.insert(roots.end(), graph[id].control_inputs.begin(), graph[id].control_inputs.end());
  }
  return marked;
}

}  // namespace shoal
