#include "plan/dense/passes.h"

namespace shoal {

void SumAlongAxis(GraphEditor& graph) {
  for (int id = 0; id < graph.size(); ++id) {
    if (!graph.Is(id, "Transpose") || graph.TypeOf({id, 0}) != DType::kFloat32) continue;
    const std::optional<int> sum = graph.PrivateSource(id, 0, "UnsortedSegmentSum");
    if (const auto first = sum ? graph.PrivateSource(*sum, 0, "Transpose") : std::nullopt) {
      graph.Merge(id, "_SumAlongAxis", {*first, *sum, id});
    }
  }
}

}  // namespace shoal
