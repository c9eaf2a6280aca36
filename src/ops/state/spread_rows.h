#pragma once

#include <utility>
#include <vector>

#include "base/scratch.h"
#include "shoal/status.h"
#include "shoal/tensor.h"
#include "simd/optimizer.h"

namespace shoal {

// The gradient that UnsortedSegmentSum would make, without its rows of zeros.
class SpreadRows {
 public:
  // The arguments are that op's, and it fails as that would. `rows` must outlive the result.
  static Result<SpreadRows> Of(const Tensor& rows, const Tensor& indices, const Tensor& count);

  const Shape& shape() const { return shape_; }
  // Updates every element, on all cores.
  void Apply(const simd::Updater& update) const;

 private:
  SpreadRows(const Tensor& rows, Shape shape) : rows_(&rows), shape_(std::move(shape)) {}

  const Tensor* rows_;
  Shape shape_;
  // Each row's index and position, in order.
  ScratchVector<std::pair<int64_t, int64_t>> order_;
};

}  // namespace shoal
