#pragma once

#include <string_view>
#include <vector>

#include "ops/math/einsum_equation.h"
#include "shoal/graph.h"

namespace shoal::ops {

// Builds an einsum from transposes, sums and matrix products, which every release of TensorFlow can
// run. An operand with an ellipsis must have a known rank.
Output Einsum(std::string_view equation, const std::vector<Output>& operands);

// The two halves of that. The first throws Error(kInvalidArgument) unless the operands fit.
EinsumEquation EquationFor(std::string_view text, const std::vector<Output>& operands);
Output Contract(const EinsumEquation& equation, const std::vector<Output>& operands);

}  // namespace shoal::ops
