#pragma once

#include <string_view>
#include <vector>

#include "builder/core/state.h"

namespace shoal::builder {

// The argument of the op that one of a node's flat inputs belongs to.
struct InputSlot {
  const ArgSchema* arg = nullptr;
  // Its position in a list argument, or -1.
  int position = -1;
};

// Sets the count and type attrs that `attrs` lacks from `inputs`.
std::vector<InputSlot> InferAttrs(const OpSchema& op, const std::vector<Input>& inputs,
                                  Attrs& attrs);

// Runs the shape rule of a node that is not in the graph yet, and notes what it follows from.
void InferOutputs(NodeState& node);

}  // namespace shoal::builder
