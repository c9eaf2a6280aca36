#include "plan/stream_saves.h"

#include <algorithm>
#include <map>
#include <optional>

#include "graph/streamed_save.h"
#include "plan/planned_nodes.h"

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
  // As they are written.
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
  }

  void Stream(int id) {
    if (stock_tasks_.contains(graph_[id].task)) return;
    const Node save = graph_[id];
    SavedInputs own;
    RemoteInputs remote;
    for (size_t i = CheckpointInput::kFirstTensor; i < save.inputs.size(); ++i) {
      const bool is_export = IsPrivateExport(save.inputs[i].node, save);
      const std::optional<int> origin =
          is_export ? save.inputs[i].node : VariableBehind(save.inputs[i]);
      const int task = origin ? graph_[*origin].task : save.task;
      const DType dtype = save.types.inputs[i].dtype;
      const bool crosses = task != save.task && !stock_tasks_.contains(task) &&
                           (IsPlain(dtype) || dtype == DType::kString);
      if (origin && (task == save.task || crosses)) Defer(save.inputs[i].node, *origin);
      const bool is_resource = is_export && save.inputs[i].index == kExportedValues;
      (crosses ? remote[{task, is_resource ? i : 0}] : own).Add(save, i);
    }
    if (remote.empty()) return Retype(graph_[id]);
    graph_[id] = SaveAcrossTasks(save, own, remote);
  }

  // A delta is given its variables unread as it is, and is written on their task.
  void StreamDelta(int id) {
    Node& save = graph_[id];
    if (stock_tasks_.contains(save.task)) return;
    for (const auto [source, index] : save.inputs) {
      if (graph_[source].task == save.task && IsPrivateExport(source, save)) Defer(source, source);
    }
    Retype(save);
  }

 private:
  // By task. A resource has an entry of its own, with its input's number.
  using RemoteInputs = std::map<std::pair<int, size_t>, SavedInputs>;

  static constexpr int kExportedValues = 1;

  // Whether the node exports a look-up table for `save` alone.
  bool IsPrivateExport(int id, const Node& save) const {
    const std::string& op = graph_[id].op->name;
    return (op == "LookupTableExportV2" || op == kDeferredExportOp) &&
           std::ranges::count(save.inputs, id, &Endpoint::node) == uses_[id];
  }

  // For a node whose last inputs have the types "dtypes", once some of those have changed.
  void Retype(Node& save) const {
    const auto count = static_cast<ptrdiff_t>(save.attrs["dtypes"].list_size());
    save.attrs.Set("dtypes", TypesOf({save.inputs.end() - count, save.inputs.end()}));
    for (size_t i = 0; i < save.inputs.size(); ++i) {
      save.types.inputs[i].dtype = graph_.TypeOf(save.inputs[i]).dtype;
    }
  }

  std::vector<DType> TypesOf(const std::vector<Endpoint>& values) const {
    std::vector<DType> dtypes;
    dtypes.reserve(values.size());
    for (const Endpoint value : values) dtypes.push_back(graph_.TypeOf(value).dtype);
    return dtypes;
  }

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
    if (source.op->name == "LookupTableExportV2") {
      source.op = ops_.Find(kDeferredExportOp);
      source.types.outputs[kExportedValues].dtype = DType::kResource;
    }
  }

  // Returns the node that ends the save. Tasks take turns, so that the file is the same each time.
  Node SaveAcrossTasks(const Node& save, const SavedInputs& own, const RemoteInputs& remote) {
    std::vector<Endpoint> inputs(save.inputs.begin(),
                                 save.inputs.begin() + CheckpointInput::kFirstTensor);
    inputs.insert(inputs.end(), own.values.begin(), own.values.end());
    const int begin = graph_.Add(save.name, *ops_.Find(kBeginSaveOp),
                                 {{"dtypes", TypesOf(own.values)},
                                  {"count", save.inputs.size() - CheckpointInput::kFirstTensor},
                                  {"positions", own.positions}},
                                 std::move(inputs), save.task);
    graph_[begin].control_inputs = save.control_inputs;
    int last = begin;
    for (const auto& [key, variables] : remote) {
      const int snapshot =
          Add(save, kOpenSnapshotOp, {{"save", save.name}, {"dtypes", TypesOf(variables.values)}},
              variables.values, key.first);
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
    PlannedLoop loop({graph_, ops_, StrCat("_", save.name, "/")}, graph_[snapshot].name);
    const int yes = Add(save, "Const", {{"dtype", DType::kBool}, {"value", Tensor::Scalar(true)}},
                        {}, save.task);
    graph_[yes].control_inputs = {after};
    const auto copy_pieces = [&](const std::vector<Endpoint>& more) -> std::vector<Endpoint> {
      const Endpoint source = loop.Enter({snapshot, 0});
      const int read =
          Add(save, kReadPiecesOp, {{"save", save.name}}, {source}, graph_[snapshot].task);
      graph_[read].control_inputs = {more[0].node};
      const Attrs attrs = {
          {"save", save.name}, {"positions", variables.positions}, {"dtypes", variables.dtypes}};
      const Endpoint target = loop.Enter({open_save, 0});
      return {{Add(save, kWritePiecesOp, attrs, {target, {read, 0}}, save.task), 0}};
    };
    const auto has_more = [](const std::vector<Endpoint>& more) { return more[0]; };
    return loop.Build({{yes, 0}}, has_more, copy_pieces)[0].node;
  }

  int Add(const Node& save, std::string_view op, Attrs attrs, std::vector<Endpoint> inputs,
          int task) {
    return graph_.Add(StrCat("_", save.name, "/", op, "_", graph_.size()), *ops_.Find(op),
                      std::move(attrs), std::move(inputs), task);
  }

  Dataflow& graph_;
  const OpRegistry& ops_;
  const std::set<int>& stock_tasks_;
  // In the graph as it was at first.
  std::vector<int> uses_;
};

}  // namespace

void StreamSaves(Dataflow& graph, const OpRegistry& ops, const std::set<int>& stock_tasks) {
  const OpSchema* const save_op = ops.Find("SaveV2");
  const OpSchema* const delta_op = ops.Find("ShoalSaveChanges");
  std::optional<SaveStreamer> streamer;
  for (int id = 0, count = graph.size(); id < count; ++id) {
    if (graph[id].op != save_op && graph[id].op != delta_op) continue;
    if (!streamer) streamer.emplace(graph, ops, stock_tasks);
    graph[id].op == save_op ? streamer->Stream(id) : streamer->StreamDelta(id);
  }
}

}  // namespace shoal
