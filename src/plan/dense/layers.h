#pragma once

#include <optional>
#include <vector>

#include "plan/graph_editor.h"

// What the dense passes know of a float32 MatMul, or of a _Layer that holds one.

namespace shoal {

struct Layer {
  int id;
  // Its left operand, unless that is a concatenation among its members, and its right.
  std::optional<Endpoint> x;
  Endpoint weights;
  bool flips_x = false;
  // Whether the left operand is also the right, the bias or the gate.
  bool reads_x_again = false;
  // The output that gives the whole result, unless it is split.
  std::optional<int> output;
  // Whether its members include these.
  bool has_reshape = false;
  bool has_gate = false;
  bool has_sums = false;
};

// Empty unless the node is one, and may be merged with others.
std::optional<Layer> LayerAt(const GraphEditor& graph, int id);

// Whether it multiplies rows by a variable or a constant that is known to be small.
bool IsNarrow(const GraphEditor& graph, const Layer& layer);

// How the whole result of a layer reaches another node on its task.
struct WayFromLayer {
  Layer layer;
  // In order: Reshapes that wait for nothing, and identities that wait at most for other products,
  // as those of a gradient do. None is a target.
  std::vector<int> nodes;
};
std::optional<WayFromLayer> FindWayFromLayer(const GraphEditor& graph, int id, int input);

}  // namespace shoal
