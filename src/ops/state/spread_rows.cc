#include "ops/state/spread_rows.h"

#include <algorithm>
#include <cstring>

#include "base/parallel_for.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "simd/accumulate.h"
#include "tensor/elements.h"

namespace shoal {

Result<SpreadRows> SpreadRows::Of(const Tensor& rows, const Tensor& indices, const Tensor& count) {
  if (count.rank() != 0 || IndexAt(count) < 0) {
    return InvalidArgument("num_segments must be a scalar that is not negative");
  }
  const int64_t limit = IndexAt(count);
  SHOAL_ASSIGN_OR_RETURN(const PartialShape row,
                         AxesAfter(rows.shape(), indices.shape(), "data", "segment_ids"));
  SpreadRows spread(rows, WithFirstAxis(limit, row).ToShape());
  spread.order_.reserve(indices.size());
  for (int64_t i = 0; i < indices.size(); ++i) {
    const int64_t index = IndexAt(indices, i);
    if (index >= limit) return IndexOutOfRange("segment_ids", indices.shape(), i, index, limit);
    if (index >= 0) spread.order_.emplace_back(index, i);
  }
  std::ranges::sort(spread.order_);
  return spread;
}

// The gradient is made a tile at a time, in the first cache.
void SpreadRows::Apply(const simd::Updater& update) const {
  constexpr int64_t kTileBytes = 8 << 10;
  const DType dtype = rows_->dtype();
  const int64_t width = shape_.Product(1, shape_.rank());
  const int64_t row_bytes = width * static_cast<int64_t>(SizeOf(dtype));
  const int64_t tile_rows = std::max<int64_t>(kTileBytes / row_bytes, 1);
  const simd::Accumulator add(simd::Op::kAdd, dtype);
  ParallelFor(shape_.dim(0), GrainOf(row_bytes), [&](int64_t begin, int64_t end) {
    Tensor tile = Tensor::Zeros(dtype, {tile_rows, width});
    auto next = std::ranges::lower_bound(order_, std::pair(begin, int64_t{0}));
    for (int64_t first = begin; first < end; first += tile_rows) {
      const int64_t stop = std::min(first + tile_rows, end);
      const auto place = [&](int64_t row) {
        return MutableBytesOf(tile) + (row - first) * row_bytes;
      };
      auto added = next;
      for (; next != order_.end() && next->first < stop; ++next) {
        add(place(next->first), BytesOf(*rows_) + next->second * row_bytes, width);
      }
      update(first * width, tile.raw(), (stop - first) * width);
      for (; added != next; ++added) std::memset(place(added->first), 0, row_bytes);
    }
  });
}

}  // namespace shoal
