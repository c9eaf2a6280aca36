#include "ops/array/strided_slice.h"

#include <algorithm>
#include <bit>

#include "base/errors.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

constexpr int kMaxEntries = 63;

bool Has(uint64_t mask, int entry) { return ((mask >> entry) & 1U) != 0; }

}  // namespace

Window Subscript::Selection::WindowOn(const Shape& input) const {
  Window window(input);
  for (int axis = 0; axis < input.rank(); ++axis) {
    window.Narrow(axis, ranges[axis].start, ranges[axis].size, ranges[axis].step);
  }
  return window;
}

Subscript::Subscript(const Attrs& attrs)
    : begin_mask_(attrs["begin_mask"].AsInt()),
      end_mask_(attrs["end_mask"].AsInt()),
      ellipsis_mask_(attrs["ellipsis_mask"].AsInt()),
      new_axis_mask_(attrs["new_axis_mask"].AsInt() & ~ellipsis_mask_),
      shrink_mask_(attrs["shrink_axis_mask"].AsInt()) {}

Result<Subscript::Selection> Subscript::Select(const PartialShape& input,
                                               const Bounds& bounds) const {
  if (bounds.length > kMaxEntries) {
    return InvalidArgument("a subscript may have ", kMaxEntries, " entries, not ", bounds.length);
  }
  if (std::popcount(ellipsis_mask_) > 1) {
    return InvalidArgument("a subscript may have only one ellipsis");
  }
  const uint64_t entries = (uint64_t{1} << bounds.length) - 1;
  const int indexed_axes = std::popcount(entries & ~ellipsis_mask_ & ~new_axis_mask_);
  if (indexed_axes > input.rank()) {
    return InvalidArgument("Index out of range: the subscript indexes ", indexed_axes,
                           " axes of shape ", input);
  }

  Selection selection;
  selection.ranges.reserve(input.rank());
  int axis = 0;
  const auto take_whole_axes = [&](int count) {
    for (const int end = axis + count; axis < end; ++axis) {
      selection.ranges.push_back({0, input.dim(axis), 1});
      selection.shape.Append(input.dim(axis));
    }
  };
  for (int entry = 0; entry < bounds.length; ++entry) {
    if (Has(ellipsis_mask_, entry)) {
      take_whole_axes(input.rank() - indexed_axes);
    } else if (Has(new_axis_mask_, entry)) {
      selection.shape.Append(1);
    } else {
      SHOAL_ASSIGN_OR_RETURN(const Range range, RangeOf(entry, axis, input.dim(axis), bounds));
      selection.ranges.push_back(range);
      if (!Has(shrink_mask_, entry)) selection.shape.Append(range.size);
      ++axis;
    }
  }
  take_whole_axes(input.rank() - axis);
  return selection;
}

Result<Subscript::Range> Subscript::RangeOf(int entry, int axis, int64_t axis_size,
                                            const Bounds& bounds) const {
  if (bounds.strides == nullptr) return Range();
  const int64_t step = IndexAt(*bounds.strides, entry);
  if (step == 0) return InvalidArgument("strides[", entry, "] must be non-zero");

  if (Has(shrink_mask_, entry)) {
    if (step < 0) return InvalidArgument("a single index must have a positive stride");
    if (axis_size == kUnknownDim || bounds.begin == nullptr) return Range();
    const int64_t index = IndexAt(*bounds.begin, entry);
    if (index < -axis_size || index >= axis_size) {
      return InvalidArgument("slice index ", index, " of dimension ", axis,
                             " out of bounds, as its size is ", axis_size);
    }
    return Range{index < 0 ? index + axis_size : index, 1, 1};
  }

  const bool open_begin = Has(begin_mask_, entry);
  const bool open_end = Has(end_mask_, entry);
  if (axis_size == kUnknownDim || (!open_begin && bounds.begin == nullptr) ||
      (!open_end && bounds.end == nullptr)) {
    return Range();
  }
  // Going backwards, a range runs from the last index to just before the first.
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = lowest + axis_size;
  const auto position = [&](const Tensor& given) {
    const int64_t index = IndexAt(given, entry);
    return std::clamp(index < 0 ? index + axis_size : index, lowest, highest);
  };
  const int64_t start = open_begin ? (step > 0 ? lowest : highest) : position(*bounds.begin);
  const int64_t stop = open_end ? (step > 0 ? highest : lowest) : position(*bounds.end);
  if (step > 0 ? stop <= start : stop >= start) return Range{0, 0, 1};
  return Range{start, (stop - start - (step > 0 ? 1 : -1)) / step + 1, step};
}

}  // namespace shoal
