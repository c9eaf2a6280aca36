#include "graph/frames.h"

#include <algorithm>
#include <map>

#include "base/errors.h"

namespace shoal {
namespace {

constexpr int kUnset = -1;

class FrameFinder {
 public:
  FrameFinder(const Dataflow& graph, Frames& found) : graph_(graph), found_(found) {}

  Status Assign(int id) {
    const Node& node = graph_[id];
    int frame = kUnset;
    // Back edges are not known yet; Check looks at them.
    ForEachInput(node,
                 [&](int input) { frame = frame == kUnset ? found_.output_frame[input] : frame; });
    if (frame == kUnset && !node.inputs.empty())
      return InvalidArgument("it has no input from outside its loop");
    if (frame == kUnset) frame = Frames::kRoot;
    found_.input_frame[id] = found_.output_frame[id] = frame;

    const OpRole role = node.role();
    if (frame == Frames::kRoot && (role == OpRole::kExit || role == OpRole::kNextIteration)) {
      return InvalidArgument("it is not inside a loop");
    }
    if (role == OpRole::kEnter) {
      SHOAL_ASSIGN_OR_RETURN(found_.output_frame[id], FrameEnteredBy(node, frame));
    }
    if (role == OpRole::kExit) found_.output_frame[id] = found_.frames[frame].parent;
    if (role == OpRole::kNextIteration) found_.frames[frame].iterates = true;
    if (role == OpRole::kLoopCond) found_.frames[frame].loop_conds.push_back(id);
    return OkStatus();
  }

  Status Check(int id) const {
    const Node& node = graph_[id];
    const int frame = found_.input_frame[id];
    int stray = kUnset;
    int partial = kUnset;
    ForEachInput(node, [&](int input) {
      if (found_.output_frame[input] != frame) stray = input;
      if (FeedsSomeIterations(graph_[input])) partial = input;
    });
    if (stray != kUnset) {
      return InvalidArgument("its inputs come from different frames: '", graph_[stray].name,
                             "' is ", Describe(found_.output_frame[stray]), ", but another is ",
                             Describe(frame));
    }
    if (partial != kUnset && found_.frames[frame].iterates && !IsLoopVariable(node)) {
      return InvalidArgument("its input '", graph_[partial].name,
                             "' reaches only some iterations of loop '", found_.frames[frame].name,
                             "'; only a Merge of an Enter and a NextIteration may take it");
    }
    return OkStatus();
  }

 private:
  template <typename Visitor>
  static void ForEachInput(const Node& node, const Visitor& visit) {
    for (const Endpoint input : node.inputs) visit(input.node);
    for (const int input : node.control_inputs) visit(input);
  }

  bool IsLoopVariable(const Node& node) const {
    if (node.role() != OpRole::kMerge) return false;
    size_t back_edges = 0;
    for (const Endpoint input : node.inputs) {
      if (!FeedsSomeIterations(graph_[input.node])) return false;
      back_edges += graph_[input.node].role() == OpRole::kNextIteration ? 1 : 0;
    }
    return back_edges > 0 && back_edges < node.inputs.size() &&
           std::none_of(node.control_inputs.begin(), node.control_inputs.end(),
                        [&](int input) { return FeedsSomeIterations(graph_[input]); });
  }

  Result<int> FrameEnteredBy(const Node& enter, int parent) {
    constexpr int64_t kMaxParallel = 1 << 20;
    const std::string& name = enter.attrs["frame_name"].AsString();
    const int64_t parallel = enter.attrs["parallel_iterations"].AsInt();
    if (name.empty()) return InvalidArgument("its frame_name is empty");
    if (parallel < 1)
      return InvalidArgument("parallel_iterations is ", parallel, ", but must be at least 1");
    constexpr int kMaxNesting = 256;
    int nesting = 1;
    for (int frame = parent; frame != Frames::kRoot; frame = found_.frames[frame].parent) ++nesting;
    if (nesting > kMaxNesting)
      return InvalidArgument("loops may nest ", kMaxNesting, " deep at most");
    const auto [entry, is_new] =
        ids_.try_emplace({parent, name}, static_cast<int>(found_.frames.size()));
    if (is_new)
      found_.frames.push_back({name, parent, static_cast<int>(std::min(parallel, kMaxParallel))});
    return entry->second;
  }

  std::string Describe(int frame) const {
    return frame == Frames::kRoot ? "outside any loop"
                                  : StrCat("in loop '", found_.frames[frame].name, "'");
  }

  const Dataflow& graph_;
  Frames& found_;
  std::map<std::pair<int, std::string>, int> ids_;
};

}  // namespace

bool FeedsSomeIterations(const Node& node) {
  return node.role() == OpRole::kNextIteration ||
         (node.role() == OpRole::kEnter && !node.attrs["is_constant"].AsBool());
}

Result<Frames> Frames::Of(const Dataflow& graph) {
  Frames found;
  SHOAL_ASSIGN_OR_RETURN(found.order, TopologicalOrder(graph));
  found.frames.emplace_back();
  found.input_frame.assign(graph.size(), kUnset);
  found.output_frame.assign(graph.size(), kUnset);
  FrameFinder finder(graph, found);
  for (const int id : found.order) {
    if (const Status status = finder.Assign(id); !status.ok()) return BlameNode(graph[id], status);
  }
  for (const int id : found.order) {
    if (const Status status = finder.Check(id); !status.ok()) return BlameNode(graph[id], status);
  }
  return found;
}

}  // namespace shoal
