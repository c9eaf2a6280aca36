#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "graph/shape_context.h"
#include "kernel/kernel.h"

// The three outputs of an op that makes a sparse matrix whose rows are filled from the left.

namespace shoal {

inline Status SparseRowsShape(ShapeContext& context) {
  context.set_output(0, {kUnknownDim, 2});
  context.set_output(1, {kUnknownDim});
  context.set_output(2, {2});
  return OkStatus();
}

class SparseRows {
 public:
  // `starts` comes with a zero and then each row's length, and is left with where each row starts.
  // The lengths' sum must not overflow.
  SparseRows(KernelContext& context, std::span<int64_t> starts) : starts_(starts) {
    int64_t longest = 0;
    for (size_t i = 1; i < starts.size(); ++i) {
      longest = std::max(longest, starts[i]);
      starts[i] += starts[i - 1];
    }
    indices_ = context.Allocate(0, {starts.back(), 2}).mutable_data<int64_t>();
    values_ = &context.Allocate(1, {starts.back()});
    context.SetOutput(2, Tensor::Vector<int64_t>({std::ssize(starts) - 1, longest}));
  }

  Tensor& values() const { return *values_; }

  void WriteIndices(int64_t begin_row, int64_t end_row) const {
    int64_t* next = indices_ + 2 * starts_[begin_row];
    for (int64_t row = begin_row; row < end_row; ++row) {
      for (int64_t column = 0, end = starts_[row + 1] - starts_[row]; column < end; ++column) {
        *next++ = row;
        *next++ = column;
      }
    }
  }

 private:
  std::span<const int64_t> starts_;
  int64_t* indices_;
  Tensor* values_;
};

}  // namespace shoal
