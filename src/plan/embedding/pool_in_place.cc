#include "plan/embedding/passes.h"

namespace shoal {
namespace {

// A variable's rows are best read by the ops that lock only those.
bool TakesPlainFloats(const GraphEditor& graph, int id) {
  return graph.CanMerge(id, graph[id].task) && graph.TypeOf({id, 0}) == DType::kFloat32 &&
         !graph.ReadsRefVariable(id);
}

bool IsPooling(const GraphEditor& graph, int id, std::string_view suffix) {
  const auto is_named = [&](const char* op) { return graph.Is(id, StrCat(op, suffix)); };
  return graph[id].op->name.starts_with("SparseSegment") &&
         (is_named("SparseSegmentSum") || is_named("SparseSegmentMean") ||
          is_named("SparseSegmentSqrtN")) &&
         TakesPlainFloats(graph, id);
}

void PoolIntoConcat(GraphEditor& graph, int concat) {
  std::vector<int> members;
  for (const auto [id, index] : graph[concat].inputs) {
    if (graph[id].task == graph[concat].task && graph.HasOneUse(id) &&
        (IsPooling(graph, id, "") || IsPooling(graph, id, "WithNumSegments"))) {
      members.push_back(id);
    }
  }
  if (members.empty() || !TakesPlainFloats(graph, concat)) return;
  members.push_back(concat);
  graph.Merge(concat, "_PoolAndConcat", members);
}

// The nodes of a pooling's gradient that begins with `id`, or none. That of a sum is spelled as a
// gather and an UnsortedSegmentSum.
std::vector<int> SpreadingFrom(const GraphEditor& graph, int id) {
  if (IsPooling(graph, id, "Grad")) return {id};
  if (!graph.Is(id, "GatherV2") || !graph.HasOneUse(id) || !TakesPlainFloats(graph, id) ||
      graph.IntegerAt(graph[id].inputs[2]) != 0 || graph[id].attrs["batch_dims"].AsInt() != 0) {
    return {};
  }
  const int sum = graph.UsesOf(id)[0].node;
  if (graph.Is(sum, "UnsortedSegmentSum") && graph.PrivateSource(sum, 0, "GatherV2") == id &&
      TakesPlainFloats(graph, sum)) {
    return {id, sum};
  }
  return {};
}

// A SplitV copies all its parts, so it is spared only if all can be read in place.
void SpreadFromSplit(GraphEditor& graph, int split) {
  if (graph.IsTarget(split) || !TakesPlainFloats(graph, split)) return;
  std::vector<std::vector<int>> spreadings;
  for (const auto [id, input] : graph.UsesOf(split)) {
    if (input != 0 || graph[id].task != graph[split].task) return;
    if (spreadings.emplace_back(SpreadingFrom(graph, id)).empty()) return;
  }
  for (std::vector<int>& members : spreadings) {
    members.insert(members.begin(), split);
    graph.Merge(members.back(), "_Spread", members);
  }
}

}  // namespace

void PoolInPlace(GraphEditor& graph) {
  for (int id = 0; id < graph.size(); ++id) {
    if (graph.Is(id, "ConcatV2")) PoolIntoConcat(graph, id);
    if (graph.Is(id, "SplitV")) SpreadFromSplit(graph, id);
  }
  for (int id = 0; id < graph.size(); ++id) {
    const std::vector<int> members = SpreadingFrom(graph, id);
    if (members.size() == 2) graph.Merge(members.back(), "_Spread", members);
  }
}

}  // namespace shoal
