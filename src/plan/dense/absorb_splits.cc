#include <algorithm>

#include "plan/conditions.h"
#include "plan/dense/layers.h"
#include "plan/dense/passes.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

int DataInputOf(const GraphEditor& graph, int id) { return graph.Is(id, "Split") ? 1 : 0; }

// TensorFlow spells the gradient of a concatenation as Slices that begin at its ConcatOffset.
// Parts along the first axis are views already.
bool MayCutColumns(const GraphEditor& graph, int id) {
  const std::vector<Endpoint>& inputs = graph[id].inputs;
  if (graph.Is(id, "Slice")) {
    const Tensor* corner = graph.ConstantAt(graph.OutermostOrigin(inputs[1]));
    return corner != nullptr ? corner->size() >= 2 && Indices(*corner)[0] == 0
                             : graph.Is(inputs[1].node, "ConcatOffset");
  }
  if (!graph.Is(id, "Split") && !graph.Is(id, "SplitV")) return false;
  return graph.IntegerAt(graph.OutermostOrigin(inputs[graph.Is(id, "Split") ? 0 : 2]))
             .value_or(0) != 0;
}

// The nodes that take `output`, if all cut it into columns.
std::vector<int> SplitsOf(const GraphEditor& graph, Endpoint output) {
  std::vector<int> splits;
  for (const auto [id, input] : graph.UsesOf(output.node)) {
    if (input == GraphEditor::Use::kControl || graph[id].inputs[input] != output) continue;
    if (!MayCutColumns(graph, id) || input != DataInputOf(graph, id) || graph.IsTarget(id) ||
        !graph.CanMerge(id, graph[output.node].task) || !graph[id].control_inputs.empty()) {
      return {};
    }
    splits.push_back(id);
  }
  return splits;
}

// Whether nothing else needs the whole result.
bool IsPrivate(const GraphEditor& graph, const WayFromLayer& way, size_t num_splits) {
  const int id = way.layer.id;
  const auto takes_result = [&](GraphEditor::Use use) {
    return use.input != GraphEditor::Use::kControl &&
           graph[use.node].inputs[use.input].index == way.layer.output;
  };
  auto uses = static_cast<size_t>(std::ranges::count_if(graph.UsesOf(id), takes_result));
  for (const int node : way.nodes) {
    if (std::exchange(uses, graph.UsesOf(node).size()) != 1) return false;
  }
  return uses == num_splits;
}

bool IsTaken(const GraphEditor& graph, int id) {
  return std::ranges::any_of(graph.UsesOf(id), [](GraphEditor::Use use) {
    return use.input != GraphEditor::Use::kControl;
  });
}

}  // namespace

void AbsorbSplits(GraphEditor& graph) {
  std::optional<Precedence> precedence;
  std::set<int> seen;
  for (int id = 0; id < graph.size(); ++id) {
    if (!MayCutColumns(graph, id)) continue;
    const std::optional<WayFromLayer> way = FindWayFromLayer(graph, id, DataInputOf(graph, id));
    if (!way || !seen.insert(way->layer.id).second) continue;
    const Layer& layer = way->layer;
    const std::vector<int> splits = SplitsOf(graph, graph[id].inputs[DataInputOf(graph, id)]);
    if (layer.has_gate || layer.has_sums || !IsPrivate(graph, *way, splits.size()) ||
        std::ranges::none_of(splits, [&](int split) { return IsTaken(graph, split); })) {
      continue;
    }
    std::vector<int> later = way->nodes;
    later.insert(later.end(), splits.begin(), splits.end());
    if (!precedence) precedence.emplace(graph);
    const auto has_early_sizes = [&](int node) {
      const std::vector<Endpoint>& inputs = graph[node].inputs;
      return std::ranges::all_of(inputs, [&](Endpoint input) {
        return input == inputs[DataInputOf(graph, node)] || precedence->IsEarly(input, layer.id);
      });
    };
    // A split may fail, so it must not run where it would not have.
    if (precedence->Implies(layer.id, id) && std::ranges::all_of(later, has_early_sizes)) {
      graph.Hoist(layer.id, "_Layer", later, splits, layer.output);
    }
  }
}

}  // namespace shoal
