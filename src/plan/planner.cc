#include "plan/planner.h"

#include <numeric>

#include "base/log.h"
#include "graph/edge_attrs.h"
#include "graph/frames.h"
#include "graph/graph_size.h"
#include "graph/stand_ins.h"
#include "plan/bypass_identities.h"
#include "plan/dense/passes.h"
#include "plan/embedding/passes.h"
#include "plan/fold.h"
#include "plan/fuse.h"
#include "plan/merge_duplicates.h"
#include "plan/settle_control_flow.h"
#include "plan/stream_saves.h"

namespace shoal {
namespace {

Status CheckOutsideLoops(const PrunedGraph& pruned, const Frames& frames) {
  std::vector<int> wanted = pruned.targets;
  for (const Node& node : pruned.graph.nodes) {
    if (node.role() == OpRole::kFetch) wanted.push_back(node.inputs[0].node);
  }
  for (const int id : wanted) {
    if (const int frame = frames.output_frame[id]; frame != Frames::kRoot) {
      return BlameNode(
          pruned.graph[id],
          InvalidArgument("it cannot be fetched, because it is inside the loop '",
                          frames.frames[frame].name, "'; fetch the loop's results instead"));
    }
  }
  return OkStatus();
}

void Rewrite(PrunedGraph& pruned, const OpRegistry& ops, const std::set<int>& stock_tasks) {
  Dataflow& graph = pruned.graph;
  const std::vector<int> order = TopologicalOrder(graph).ValueOrThrow();
  FoldConstants(graph, order, ops);
  MergeDuplicates(graph, order);
  std::vector<int> roots = std::move(pruned.targets);
  for (int id = 0; id < graph.size(); ++id) {
    if (graph[id].role() == OpRole::kFeed || graph[id].role() == OpRole::kFetch)
      roots.push_back(id);
  }
  const auto drop_unused = [&] {
    const std::vector<bool> needed = Ancestors(graph, roots);
    std::vector<int> new_ids(graph.size());
    std::exclusive_scan(needed.begin(), needed.end(), new_ids.begin(), 0);
    for (int& root : roots) root = new_ids[root];
    graph.Retain(needed);
  };
  const auto run = [&](std::initializer_list<void (*)(GraphEditor&)> passes) {
    for (const auto pass : passes) {
      GraphEditor editor(graph, ops, roots, stock_tasks);
      pass(editor);
      drop_unused();
    }
  };
  drop_unused();
  run({BypassIdentities, UpdateFromRows, RemoveRepeatedIds, PoolInPlace, SumAlongAxis,
       FuseIntoProducts, AbsorbTransposes, SumBiasGradients, AbsorbSplits, AbsorbConcats});
  FuseElementwise(graph, ops, stock_tasks);

  // That has changed the ids. Whatever else must run does so for the nodes that nothing uses.
  std::vector<bool> is_used(graph.size());
  for (const Node& node : graph.nodes) {
    for (const Endpoint input : node.inputs) is_used[input.node] = true;
    for (const int input : node.control_inputs) is_used[input] = true;
  }
  roots.clear();
  for (int id = 0; id < graph.size(); ++id) {
    if (!is_used[id] || graph[id].role() == OpRole::kFeed) roots.push_back(id);
  }
  run({GroupColumns, GroupPoolings, GroupPoolingGradients, GroupIntoRowBlocks});
}

void MarkKeyedEdges(Partition& partition, const std::set<int>& stock_tasks) {
  for (Node& node : partition.graph.nodes) {
    if (node.role() != OpRole::kSend && node.role() != OpRole::kRecv) continue;
    if (stock_tasks.contains(partition.peers[node.attrs["peer"].AsInt()]))
      node.attrs.Set(kKeyedAttr, true);
  }
}

}  // namespace

std::string Planner::NameOf(Endpoint tensor) const {
  return tensor.node >= 0 && tensor.node < num_nodes() ? graph_.dataflow().NameOf(tensor) : "?";
}

Status Planner::Extend(std::vector<NodeDef> nodes) {
  const int first = num_nodes();
  size_t bytes = 0;
  for (const NodeDef& node : nodes) bytes += HeldBytes(node);
  SHOAL_RETURN_IF_ERROR(charge_.AddWithReserve(bytes, "a graph"));
  if (const Status added = graph_.Extend(std::move(nodes)); !added.ok()) {
    charge_.Remove(bytes);
    return added;
  }
  Status placed = placer_.PlaceNewNodes(graph_.dataflow());
  for (int id = first; id < num_nodes(); ++id) {
    // For the error of whoever asks for such a node's output.
    Node& node = graph_.dataflow()[id];
    if (IsLacking(node) && node.task >= 0) node.device = tasks_[node.task].name;
  }
  if (log_placement_) {
    std::string lines;
    for (int id = first; id < num_nodes(); ++id) {
      const Node& node = graph_.dataflow()[id];
      if (node.task >= 0)
        lines += StrCat(node.name, ": (", node.op->name, "): ", tasks_[node.task].device, "\n");
    }
    WriteToStandardError(lines);
  }
  return reports_unplaced_ ? placed : OkStatus();
}

Result<std::vector<Partition>> Planner::Plan(const StepSignature& signature, bool verbatim,
                                             const std::set<int>& stock_tasks) const {
  SHOAL_ASSIGN_OR_RETURN(PrunedGraph pruned,
                         Prune(graph_.dataflow(), placer_, signature, tasks_.own(), ops_));
  SHOAL_ASSIGN_OR_RETURN(const Frames frames, Frames::Of(pruned.graph));
  SHOAL_RETURN_IF_ERROR(CheckOutsideLoops(pruned, frames));
  SettleControlFlow(pruned.graph, frames.order, ops_);
  if (!verbatim) Rewrite(pruned, ops_, stock_tasks);
  StreamSaves(pruned.graph, ops_, stock_tasks);
  SHOAL_ASSIGN_OR_RETURN(std::vector<Partition> partitions,
                         PartitionGraph(std::move(pruned.graph), tasks_, ops_));
  if (!stock_tasks.empty()) {
    for (Partition& partition : partitions) MarkKeyedEdges(partition, stock_tasks);
  }
  return partitions;
}

Result<std::vector<std::vector<size_t>>> Planner::FeedsOfEachFetch(
    const StepSignature& signature) const {
  SHOAL_ASSIGN_OR_RETURN(const PrunedGraph pruned,
                         Prune(graph_.dataflow(), placer_, signature, tasks_.own(), ops_));
  std::vector<std::vector<size_t>> needs;
  // The feed nodes come first and the fetch nodes last, each in order.
  for (int id = pruned.graph.size() - static_cast<int>(signature.fetches.size());
       id < pruned.graph.size(); ++id) {
    const std::vector<bool> needed = Ancestors(pruned.graph, {id});
    needs.emplace_back();
    for (size_t feed = 0; feed < signature.feeds.size(); ++feed) {
      if (needed[feed]) needs.back().push_back(feed);
    }
  }
  return needs;
}

}  // namespace shoal
