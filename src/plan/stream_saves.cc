#include "plan/stream_saves.h"

#include <algorithm>
#include <map>
#include <optional>

#include "graph/frames.h"
#include "graph/streamed_save.h"

namespace shoal {
namespace {

// Some of a save's tensors, which one task supplies.
struct SavedInputs {
  void Add(const Node& save, size_t input) {
    values.push_back(save.inputs[input]);
    dtypes.push_back(save.types.inputs[input].dtype);
    positions.push_back(static_cast<int64_t>(input) - CheckpointInput::kFirstTensor);
  }

  std::vector<Endpoint> values;
  std::vector<DType> dtypes;
  std::vector<int64_t> positions;
};

class SaveStreamer {
 public:
  SaveStreamer(Dataflow& graph, const OpRegistry& ops, const std::set<int>& stock_tasks)
      : graph_(graph), ops_(ops), stock_tasks_(stock_tasks), uses_(graph.size()) {
    for (const Node& node : graph.nodes) {
      for (const Endpoint input : node.inputs) ++uses_[input.node];
      for (const int input : node.control_inputs) ++uses_[input];
    }
    if (Result<Frames> frames = Frames::Of(graph); frames.ok()) frames_ = *std::move(frames);
  }

  void Stream(int id) {
    // A graph without frames is malformed, which compiling it will say.
    if (!frames_ || stock_tasks_.contains(graph_[id].task)) return;
    const Node save = graph_[id];
    SavedInputs own;
    std::map<int, SavedInputs> remote;
    for (size_t i = CheckpointInput::kFirstTensor; i < save.inputs.size(); ++i) {
      const std::optional<int> origin = VariableBehind(save.inputs[i]);
      const int task = origin ? graph_[*origin].task : save.task;
      const bool crosses = task != save.task && !stock_tasks_.contains(task) &&
                           IsPlain(save.types.inputs[i].dtype) &&
                           frames_->input_frame[id] == Frames::kRoot;
      if (origin && (task == save.task || crosses)) Defer(save.inputs[i].node, *origin);
      (crosses ? remote[task] : own).Add(save, i);
    }
    if (!remote.empty()) graph_[id] = SaveAcrossTasks(save, own, remote);
  }

 private:
  // The node that gives `value` as a variable, or could.
  std::optional<int> VariableBehind(Endpoint value) const {
    while (!graph_.TypeOf(value).is_ref) {
      const Node& node = graph_[value.node];
      if (uses_[value.node] != 1) return std::nullopt;
      if (node.op->name == "ReadVariableOp") break;
      if (node.role() != OpRole::kIdentity) return std::nullopt;
      value = node.inputs[0];
    }
    return value.node;
  }

  void Defer(int last, int origin) {
    Node& source = graph_[origin];
    for (int id = last; id != origin; id = graph_[id].inputs[0].node) graph_[id].task = source.task;
    if (source.op->name == "ReadVariableOp") source.op = ops_.Find(kDeferredReadOp);
  }

  // Returns the node that ends the save. Tasks take turns, so that the file is the same each time.
  Node SaveAcrossTasks(const Node& save, const SavedInputs& own,
                       const std::map<int, SavedInputs>& remote) {
    std::vector<Endpoint> inputs(save.inputs.begin(),
                                 save.inputs.begin() + CheckpointInput::kFirstTensor);
    inputs.insert(inputs.end(), own.values.begin(), own.values.end());
    const int begin = graph_.Add(save.name, *ops_.Find(kBeginSaveOp),
                                 {{"dtypes", own.dtypes},
                                  {"count", save.inputs.size() - CheckpointInput::kFirstTensor},
                                  {"positions", own.positions}},
                                 std::move(inputs), save.task);
    graph_[begin].control_inputs = save.control_inputs;
    int last = begin;
    for (const auto& [task, variables] : remote) {
      const int snapshot =
          Add(save, kOpenSnapshotOp, {{"save", save.name}, {"dtypes", variables.dtypes}},
              variables.values, task);
      // So that no variable is read before all of the save's inputs are in.
      graph_[begin].control_inputs.push_back(snapshot);
      last = AddLoop(save, begin, snapshot, variables, last);
    }
    Add(save, kFinishSaveOp, {{"save", save.name}}, {{begin, 0}}, save.task);
    Node finish = std::move(graph_.nodes.back());
    graph_.nodes.pop_back();
    finish.control_inputs = {last};
    return finish;
  }

  // Adds `while (more) more = write(open_save, read(snapshot))`, and returns its Exit.
  int AddLoop(const Node& save, int open_save, int snapshot, const SavedInputs& variables,
              int after) {
    const int source = graph_[snapshot].task;
    const std::string frame = graph_[snapshot].name;
    const auto enter = [&](int value, bool is_constant) {
      return Endpoint{Add(save, "Enter",
                          {{"T", graph_.TypeOf({value, 0}).dtype},
                           {"frame_name", frame},
                           {"is_constant", is_constant}},
                          {{value, 0}}, graph_[value].task),
                      0};
    };
    const auto add = [&](std::string_view op, Attrs attrs, std::vector<Endpoint> inputs) {
      return Add(save, op, std::move(attrs), std::move(inputs), save.task);
    };
    const Attrs of_bool = {{"T", DType::kBool}};

    const int yes = add("Const", {{"dtype", DType::kBool}, {"value", Tensor::Scalar(true)}}, {});
    graph_[yes].control_inputs = {after};
    const Endpoint first = enter(yes, false);
    const int more = add("Merge", {{"T", DType::kBool}, {"N", 2}}, {first, first});
    const int condition = add("LoopCond", {}, {{more, 0}});
    const int branch = add("Switch", of_bool, {{more, 0}, {condition, 0}});
    const int body = add("Identity", of_bool, {{branch, 1}});
    const int read =
        Add(save, kReadPiecesOp, {{"save", save.name}}, {enter(snapshot, true)}, source);
    graph_[read].control_inputs = {body};
    const int write =
        add(kWritePiecesOp,
            {{"save", save.name}, {"positions", variables.positions}, {"dtypes", variables.dtypes}},
            {enter(open_save, true), {read, 0}});
    const int next = add("NextIteration", of_bool, {{write, 0}});
    graph_[more].inputs[1] = {next, 0};
    return add("Exit", of_bool, {{branch, 0}});
  }

  int Add(const Node& save, std::string_view op, Attrs attrs, std::vector<Endpoint> inputs,
          int task) {
    return graph_.Add(StrCat("_", save.name, "/", op, "_", graph_.size()), *ops_.Find(op),
                      std::move(attrs), std::move(inputs), task);
  }

  Dataflow& graph_;
  const OpRegistry& ops_;
  const std::set<int>& stock_tasks_;
  // Both are of the graph as it was at first.
  std::vector<int> uses_;
  std::optional<Frames> frames_;
};

}  // namespace

void StreamSaves(Dataflow& graph, const OpRegistry& ops, const std::set<int>& stock_tasks) {
  const OpSchema* const save_op = ops.Find("SaveV2");
  std::optional<SaveStreamer> streamer;
  for (int id = 0, count = graph.size(); id < count; ++id) {
    if (graph[id].op != save_op) continue;
    if (!streamer) streamer.emplace(graph, ops, stock_tasks);
    streamer->Stream(id);
  }
}

}  // namespace shoal
