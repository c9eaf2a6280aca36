#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "data/column.h"
#include "kernel/bound_kernel.h"

namespace shoal::data {

class NodeOnRows;
using Columns = std::vector<Column>;

// Gives what a node would for each row, by work on all rows at once. It may throw Error, also just
// because it does not fit the inputs: the node then runs for each row, which finds any true fault.
using BatchRule = Columns (*)(const NodeOnRows& node);

// One node of a function, and its inputs for some rows. All of it may throw Error.
class NodeOnRows {
 public:
  NodeOnRows(const BoundKernel& kernel, const OpRegistry& ops, Columns inputs, int64_t rows)
      : kernel_(kernel), ops_(ops), inputs_(std::move(inputs)), rows_(rows) {}

  // The node's outputs. `rule` may be null.
  Columns Run(BatchRule rule) const;

  // The rest is for rules.
  int64_t rows() const { return rows_; }
  const Attrs& attrs() const { return kernel_.node().attrs; }
  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  const Column& input(int index) const { return inputs_[index]; }
  // An input whose rows must have one shape, stacked.
  Tensor Stacked(int index) const;
  // The one value of an input whose rows must be equal.
  Tensor Uniform(int index) const;
  // `value` at position `index`, and the Uniform value of every other input.
  std::vector<Tensor> InputsWith(int index, Tensor value) const;

  std::vector<Tensor> RunKernel(std::vector<Tensor> inputs) const;
  // The same with some attrs changed.
  std::vector<Tensor> RunKernel(std::vector<Tensor> inputs, const Attrs& changed) const;
  std::vector<Tensor> RunOp(std::string_view op, Attrs attrs, std::vector<Tensor> inputs) const;
  std::vector<Tensor> RunOnRow(int64_t row) const;

 private:
  const BoundKernel& kernel_;
  const OpRegistry& ops_;
  const Columns inputs_;
  const int64_t rows_;
};

// For a rule: throws unless `holds`.
void Require(bool holds);
// The row of a column whose rows must be equal.
Tensor UniformRow(const Column& column, int64_t rows);
Columns AllStacked(std::vector<Tensor> tensors);

}  // namespace shoal::data
