#include <algorithm>

#include "plan/embedding/passes.h"

namespace shoal {
namespace {

bool IsPooling(const GraphEditor& graph, int id, std::string_view suffix) {
  const auto is_named = [&](const char* op) { return graph.Is(id, StrCat(op, suffix)); };
  const Node& node = graph[id];
  const auto is_ref = [&](Endpoint input) { return graph.IsRefVariable(input); };
  return node.op->name.starts_with("SparseSegment") &&
         (is_named("SparseSegmentSum") || is_named("SparseSegmentMean") ||
          is_named("SparseSegmentSqrtN")) &&
         node.types.outputs[0].dtype == DType::kFloat32 && !graph.IsSpared(node.task) &&
         std::ranges::none_of(node.inputs, is_ref);
}

void PoolIntoConcat(GraphEditor& graph, int concat) {
  const std::vector<Endpoint> pieces(graph[concat].inputs.begin(), graph[concat].inputs.end() - 1);
  std::vector<Endpoint> inputs;
  std::vector<std::string> ops(pieces.size());
  std::vector<std::string> names(pieces.size());
  std::vector<int> members;
  for (size_t i = 0; i < pieces.size(); ++i) {
    const int id = pieces[i].node;
    if (graph[id].task != graph[concat].task || !graph.HasOneUse(id) ||
        !(IsPooling(graph, id, "") || IsPooling(graph, id, "WithNumSegments"))) {
      inputs.push_back(pieces[i]);
      continue;
    }
    inputs.insert(inputs.end(), graph[id].inputs.begin(), graph[id].inputs.end());
    ops[i] = graph[id].op->name;
    names[i] = graph[id].name;
    members.push_back(id);
  }
  if (members.empty()) return;
  inputs.push_back(graph[concat].inputs.back());
  std::vector<DType> types;
  for (const Endpoint input : inputs) types.push_back(graph.TypeOf(input));
  graph.Replace(concat, "_PoolAndConcat", {{"Tinputs", types}, {"ops", ops}, {"names", names}},
                std::move(inputs));
  for (const int id : members) graph.CopyControlInputs(id, concat);
}

// A SplitV copies all its parts, so it must have no other use.
void SpreadFromSplit(GraphEditor& graph, int split) {
  const auto is_spread = [&](GraphEditor::Use use) {
    return use.input == 0 && IsPooling(graph, use.node, "Grad") &&
           graph[use.node].task == graph[split].task;
  };
  const std::vector<GraphEditor::Use> uses = graph.UsesOf(split);
  if (graph.IsTarget(split) || graph.IsRefVariable(graph[split].inputs[0]) ||
      !std::ranges::all_of(uses, is_spread)) {
    return;
  }
  for (const auto [id, input] : uses) {
    const Node& spread = graph[id];
    std::vector<Endpoint> inputs = graph[split].inputs;
    inputs.insert(inputs.end(), spread.inputs.begin() + 1, spread.inputs.end());
    graph.Replace(id, "_SplitAndSpread",
                  {{"op", spread.op->name},
                   {"part", spread.inputs[0].index},
                   {"num_split", graph[split].attrs["num_split"]},
                   {"Tlen", graph[split].attrs["Tlen"]},
                   {"Tidx", spread.attrs["Tidx"]},
                   {"Tsegmentids", spread.attrs["Tsegmentids"]}},
                  std::move(inputs));
    graph.CopyControlInputs(split, id);
  }
}

}  // namespace

void PoolInPlace(GraphEditor& graph) {
  for (int id = 0; id < graph.size(); ++id) {
    if (graph.Is(id, "ConcatV2")) PoolIntoConcat(graph, id);
    if (graph.Is(id, "SplitV")) SpreadFromSplit(graph, id);
  }
}

}  // namespace shoal
