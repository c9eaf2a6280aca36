#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "shoal/graph.h"

namespace shoal {

// A tensor that is zero but for some rows: `values[i]` adds to row `indices[i]`. Rows may repeat.
struct IndexedSlices {
  Output values;
  Output indices;
  // May be null, but then it cannot be made dense.
  Output dense_shape;
};

// A dense tensor, some rows, or nothing at all where no gradient flows.
class Gradient {
 public:
  Gradient() = default;
  Gradient(Output dense) : slices_{.values = dense} {}
  Gradient(IndexedSlices slices) : slices_(slices) {}

  explicit operator bool() const { return static_cast<bool>(slices_.values); }
  bool is_sparse() const { return static_cast<bool>(slices_.indices); }
  const IndexedSlices& slices() const { return slices_; }
  // The dense tensor, or the rows' values.
  const Output& values() const { return slices_.values; }
  // Sums rows into a dense tensor if need be. Throws Error(kInvalidArgument) if there is nothing.
  Output dense() const;

 private:
  IndexedSlices slices_;
};

struct GradientOptions {
  // The gradient that arrives at each of `ys`; ones where there is none.
  std::vector<Gradient> grad_ys;
  // Treated as constants: nothing flows through them to their inputs.
  std::vector<Output> stop_gradients;
  // Puts each op's gradient nodes on that op's device.
  bool colocate_gradients_with_ops = false;
  // None of an op's input gradients is used before all have been computed.
  bool gate_gradients = false;
  std::string name = "gradients";
  // Asked first for each op, with a gradient for each output. It may return one for each input.
  std::function<std::optional<std::vector<Gradient>>(const Operation&,
                                                     const std::vector<Gradient>&)>
      override_gradient;
};

// For each of `xs`, the derivative of the sum of `ys`; nothing if they do not depend on it. For a
// variable, give its handle(). Throws Error(kNotFound), naming the node, if an op on the way has no
// gradient.
std::vector<Gradient> Gradients(const std::vector<Output>& ys, const std::vector<Output>& xs,
                                const GradientOptions& options = {});

}  // namespace shoal
