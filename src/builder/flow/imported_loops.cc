#include "builder/flow/imported_loops.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace shoal::builder {

ImportedLoops::ImportedLoops(const Dataflow& graph) : graph_(graph) {
  const auto is_enter = [](const Node& node) { return node.role() == OpRole::kEnter; };
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(), is_enter)) return;
  Result<Frames> frames = Frames::Of(graph);
  // A loop that is ill formed fails the steps that need it.
  if (!frames.ok()) return;
  frames_ = std::move(*frames);
  loops_.resize(frames_.frames.size());
  variable_of_.assign(graph.size(), -1);

  const auto outermost = [&](int frame) -> Loop& {
    while (frames_.frames[frame].parent != Frames::kRoot) frame = frames_.frames[frame].parent;
    return loops_[frame];
  };
  for (const int id : frames_.order) {
    const int frame = is_enter(graph[id]) ? frames_.output_frame[id] : frames_.input_frame[id];
    if (frame == Frames::kRoot) continue;
    if (!Note(id, loops_[frame]) || frames_.frames[frame].loop_conds.size() != 1) {
      outermost(frame).is_usable = false;
    }
  }
  for (int frame = 0; frame < std::ssize(loops_); ++frame) {
    loops_[frame].is_usable = frame != Frames::kRoot && outermost(frame).is_usable;
  }
}

bool ImportedLoops::Note(int id, Loop& loop) {
  const Node& node = graph_[id];
  const auto role_of = [&](int input) { return graph_[node.inputs[input].node].role(); };
  switch (node.role()) {
    case OpRole::kEnter:
      loop.enters.push_back(id);
      return true;
    case OpRole::kMerge: {
      const auto is_for_some = [&](Endpoint in) { return FeedsSomeIterations(graph_[in.node]); };
      if (std::none_of(node.inputs.begin(), node.inputs.end(), is_for_some)) return true;
      if (node.inputs.size() != 2 || role_of(0) == role_of(1)) return false;
      const int first = role_of(0) == OpRole::kEnter ? 0 : 1;
      variable_of_[id] = static_cast<int>(loop.variables.size());
      loop.variables.push_back({node.inputs[first].node, id, node.inputs[1 - first].node});
      return std::all_of(node.inputs.begin(), node.inputs.end(), is_for_some);
    }
    case OpRole::kSwitch:
    case OpRole::kExit: {
      const bool is_exit = node.role() == OpRole::kExit;
      if (!is_exit && role_of(1) != OpRole::kLoopCond) return true;
      const int position = variable_of_[node.inputs[0].node];
      if (position < 0 || node.inputs[0].index != 0) return false;
      if (role_of(0) != (is_exit ? OpRole::kSwitch : OpRole::kMerge)) return false;
      if (!is_exit) variable_of_[id] = position;
      Variable& variable = loop.variables[position];
      return std::exchange(is_exit ? variable.exit : variable.fork, id) < 0;
    }
    default:
      return !RecallsForwardValue(node);
  }
}

// No edge leads from the value that such a node recalls, so no rule gives its gradient.
// TensorFlow pops the value from a stack, and Shoal reads it from an array under a constant flow.
bool ImportedLoops::RecallsForwardValue(const Node& node) const {
  if (node.op->name == "StackPopV2") return true;
  if (node.op->name != "TensorArrayReadV3") return false;
  const Node* flow = &graph_[node.inputs[2].node];
  while (flow->role() == OpRole::kEnter || flow->role() == OpRole::kSwitch) {
    flow = &graph_[flow->inputs[0].node];
  }
  return flow->role() == OpRole::kConst;
}

void ImportedLoops::LinkRecalledValues(std::span<const std::unique_ptr<NodeState>> nodes) const {
  // The store that a node's handle names. That of an inner loop is itself recalled.
  const auto store_of = [](const NodeState& node) {
    Output handle = node.inputs[0];
    for (;;) {
      const NodeState& source = NodeOf(handle);
      const bool passes_on =
          source.op->role == OpRole::kEnter || source.op->role == OpRole::kSwitch;
      if (!passes_on && !source.repeats) return handle;
      handle = passes_on ? source.inputs[0] : source.repeats;
    }
  };
  // What each store is given; null if several nodes write to it.
  std::unordered_map<Output, Output> saved;
  for (const int id : frames_.order) {
    if (id >= std::ssize(nodes) || frames_.input_frame[id] == Frames::kRoot) continue;
    NodeState& node = *nodes[id];
    const bool is_push = node.op->name == "StackPushV2";
    if (is_push || node.op->name == "TensorArrayWriteV3") {
      const auto [entry, is_new] = saved.try_emplace(store_of(node), node.inputs[is_push ? 1 : 2]);
      if (!is_new) entry->second = {};
    } else if (RecallsForwardValue(graph_[id])) {
      if (const auto found = saved.find(store_of(node)); found != saved.end()) {
        node.repeats = found->second;
      }
    }
  }
}

void ImportedLoops::PutEntersFirst(std::vector<int>& order) const {
  if (loops_.empty()) return;
  std::vector<int> places(graph_.size());
  for (int place = 0; place < std::ssize(order); ++place) places[order[place]] = place;
  std::vector<std::pair<int, const Loop*>> exits;
  bool is_in_order = true;
  for (const Loop& loop : loops_) {
    for (const Variable& variable : loop.variables) {
      if (!loop.is_usable || variable.exit < 0) continue;
      exits.emplace_back(variable.exit, &loop);
      for (const int enter : loop.enters) is_in_order &= places[enter] < places[variable.exit];
    }
  }
  if (is_in_order) return;
  Dataflow tied = graph_;
  for (const auto& [exit, loop] : exits) {
    std::vector<int>& before = tied[exit].control_inputs;
    before.insert(before.end(), loop->enters.begin(), loop->enters.end());
  }
  // Only a loop that waits for its own result, and so never ends, has no such order.
  if (Result<std::vector<int>> sorted = TopologicalOrder(tied); sorted.ok()) {
    order = std::move(*sorted);
  }
}

void ImportedLoops::MakeRegions(std::span<const std::unique_ptr<NodeState>> nodes,
                                Region* outer) const {
  if (loops_.empty()) return;
  LinkRecalledValues(nodes);
  const auto op_at = [&](int id) { return id < 0 ? Operation() : Operation(nodes[id].get()); };
  std::vector<Region*> regions(loops_.size(), outer);
  // A frame comes after its parent.
  for (size_t frame = 0; frame < loops_.size(); ++frame) {
    const Loop& loop = loops_[frame];
    if (!loop.is_usable) continue;
    const FrameInfo& info = frames_.frames[frame];
    LoopRegion& region = LoopRegion::Adopt(regions[info.parent], op_at(loop.enters[0]),
                                           op_at(info.loop_conds[0]).output());
    regions[frame] = &region;
    for (const int id : loop.enters) {
      const bool is_constant = !FeedsSomeIterations(graph_[id]);
      nodes[id]->part = is_constant ? FlowPart::kCapture : FlowPart::kLoopVariable;
      if (is_constant) nodes[id]->repeats = nodes[id]->inputs[0];
    }
    for (const Variable& ids : loop.variables) {
      for (const int id : {ids.merge, ids.fork, ids.advance}) {
        if (id >= 0) nodes[id]->part = FlowPart::kLoopVariable;
      }
      LoopVariable& variable = region.variables.emplace_back();
      variable.enter = op_at(ids.enter).output();
      variable.merge = op_at(ids.merge).output();
      variable.next = nodes[ids.advance]->inputs[0];
      if (ids.fork >= 0) {
        variable.fork = op_at(ids.fork).output(0);
        variable.current = op_at(ids.fork).output(1);
      }
      if (ids.exit < 0) continue;
      variable.exit = op_at(ids.exit).output();
      nodes[ids.exit]->part = FlowPart::kLoopExit;
    }
  }
  for (size_t id = 0; id < nodes.size(); ++id)
    nodes[id]->region = regions[frames_.output_frame[id]];
}

}  // namespace shoal::builder
