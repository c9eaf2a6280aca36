#pragma once

#include <optional>
#include <string_view>

#include "shoal/tensor.h"
#include "simd/rows.h"

// The usual case of the segment ops: rows of float32, and valid indices. What gives nothing here is
// left to the general code, which also finds the words for a fault.

namespace shoal {

// For the name of a SparseSegment op or of its gradient.
simd::Divisor DivisorOfOp(std::string_view op);

// Rows of a table, each of which is in a bag.
class Bags {
 public:
  // `num_bags` is kUnknownDim for as many as there are. With `are_sorted`, the bags must ascend.
  static std::optional<Bags> Of(const Tensor& rows, int64_t num_rows, const Tensor& bags,
                                int64_t num_bags, bool are_sorted);

  int64_t num_bags() const { return num_bags_; }

  // Sets each row of `out` to what its sorted bag holds of `table`, on all cores.
  void Pool(const float* table, simd::Divisor divisor, simd::Columns<float> out) const;
  // The gradient of that: a table of `shape`.
  Tensor Spread(simd::Columns<const float> totals, simd::Divisor divisor, Shape shape) const;

 private:
  Bags(Tensor rows, Tensor bags, int64_t num_bags)
      : rows_(std::move(rows)), bags_(std::move(bags)), num_bags_(num_bags) {}

  // Both are int32, and no peer can write to them.
  Tensor rows_;
  Tensor bags_;
  int64_t num_bags_;
};

// UnsortedSegmentSum, for a result of `shape`, which must fit the shapes of the others.
std::optional<Tensor> SumFloatRows(const Tensor& data, const Tensor& segments, const Shape& shape);

}  // namespace shoal
