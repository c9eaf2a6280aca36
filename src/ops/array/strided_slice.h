#pragma once

#include <cstdint>
#include <vector>

#include "kernel/window.h"
#include "shoal/attrs.h"
#include "shoal/status.h"

namespace shoal {

// A subscript such as `x[1, ::-1, None, ...]`, as the strided slice ops encode it: entry i has
// begin[i], end[i] and strides[i], and bit i of each mask.
class Subscript {
 public:
  // The three vectors, of `length` elements each. One whose value is not known is null.
  struct Bounds {
    int64_t length = 0;
    const Tensor* begin = nullptr;
    const Tensor* end = nullptr;
    const Tensor* strides = nullptr;
  };

  // The indices that are taken from one axis.
  struct Range {
    int64_t start = 0;
    int64_t size = kUnknownDim;
    int64_t step = 1;
  };

  struct Selection {
    // Everything must have been known.
    Window WindowOn(const Shape& input) const;

    // One for each axis of the input.
    std::vector<Range> ranges;
    PartialShape shape;
  };

  explicit Subscript(const Attrs& attrs);

  // What it takes from a tensor of that shape, whose rank must be known.
  Result<Selection> Select(const PartialShape& input, const Bounds& bounds) const;

 private:
  Result<Range> RangeOf(int entry, int axis, int64_t axis_size, const Bounds& bounds) const;

  uint64_t begin_mask_;
  uint64_t end_mask_;
  uint64_t ellipsis_mask_;
  uint64_t new_axis_mask_;
  uint64_t shrink_mask_;
};

}  // namespace shoal
