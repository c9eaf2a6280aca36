#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "kernel/composite_kernel.h"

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
  // Rows by a small matrix or, as for that matrix's gradient, a sum over the rows of both operands.
  kMultiplies,
  // A sum over all rows.
  kSums,
  // Its kernel is a CutsOwnRows.
  kOwn,
};

inline constexpr std::string_view kLayerOp = "_Layer";
inline constexpr std::string_view kTransposedProductOp = "_TransposedProduct";
inline constexpr std::string_view kViewShapeOp = "_ViewShape";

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
  // Whether its output is not cut, but is the sum of what it gives for each part of the rows.
  bool sums = false;
  // For a product: the elements of the matrix that it reads or sums, and the rows that meet those.
  int64_t weights = 0;
  int64_t rows = 0;
  // If it is set, it runs on a block in place of the kernel, some of whose operands may hold the
  // sizes of the whole.
  std::function<void(KernelContext&)> run_block;
  // By output, unless empty: those that follow from the operands' shapes alone.
  std::vector<Tensor> settled;
};

// A composite kernel that can run on some rows.
class CutsOwnRows : public CompositeKernel {
 public:
  using CompositeKernel::CompositeKernel;

  // See CutIntoRows.
  virtual RowCut CutRows(std::span<const Token> inputs) const = 0;
};

// Reads the elements of no operand but those of integers that say how the node works.
RowCut CutIntoRows(RowRule rule, const BoundKernel& kernel, std::span<Token> operands);

}  // namespace shoal
