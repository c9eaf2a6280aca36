#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "kernel/bound_kernel.h"

// Which nodes can make some rows of their outputs, along the first axis, from the matching rows of
// their operands.

namespace shoal {

enum class RowRule : uint8_t {
  kNone,
  // Its operands broadcast, along the first axis too.
  kBroadcasts,
  // The same, but for a condition with one element for each row.
  kSelects,
  // It never mixes the rows of its first operand, or of any, if its outputs have enough axes.
  kFirstOperand,
  kAllOperands,
  // The same, unless an attr or an operand names the first axis.
  kAlongAxes,
  // It gives its first operand another shape.
  kReshapes,
  // It repeats one operand to fill the shape that the other holds.
  kStretches,
  // Its kernel knows.
  kTransposedProduct,
};

RowRule RowRuleOf(std::string_view op, const Attrs& attrs);

// Whether a node's result, once broadcast, is the same if its operands have not been.
bool TakesUnstretched(std::string_view op, const Attrs& attrs);

// How a node is cut into rows for some particular operands.
struct RowCut {
  // The whole outputs' shapes. There are none if it cannot be cut, or would fail.
  std::vector<Shape> shapes;
  // By operand: whether it is cut too, rather than needed whole for every row.
  std::vector<bool> cuts;
  // Whether its output is only its first operand, broadcast.
  bool only_stretches = false;
};

// Reads the elements of no operand but those of integers that say how the node works.
RowCut CutIntoRows(RowRule rule, const BoundKernel& kernel, std::span<Token> operands);

}  // namespace shoal
