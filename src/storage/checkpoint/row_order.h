#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>

#include "storage/checkpoint/slice.h"

// The order of a table's rows. Under a `mod` look-up of n shards, id i is row i / n of shard i % n,
// and the table is those shards one after another. So the order is told by one number, n. With 1,
// row i is id i's, as it also is under `div`. See docs/checkpoints.md.
namespace shoal {

// Stands for the number of shards where the order is not known.
inline constexpr int64_t kUnknownRowOrder = 0;

// The number of `mod` shards, by a tensor's name in a checkpoint.
using RowOrders = std::map<std::string, int64_t, std::less<>>;

// A table of `rows` rows in `shards` shards, of which the first ones have one row more if need be.
// There are between 1 and `rows` shards.
struct ModShards {
  Extent RowsOf(int64_t shard) const {
    const int64_t extra = rows % shards;
    return {shard * (rows / shards) + std::min(shard, extra),
            rows / shards + (shard < extra ? 1 : 0)};
  }
  int64_t ShardAt(int64_t position) const {
    const int64_t size = rows / shards;
    const int64_t extra = rows % shards;
    return std::max(position / (size + 1), (position - extra) / size);
  }
  bool HasShard(const Extent& extent) const {
    return extent.start < rows && RowsOf(ShardAt(extent.start)) == extent;
  }

  int64_t PositionOf(int64_t id) const { return RowsOf(id % shards).start + id / shards; }
  int64_t IdAt(int64_t position) const {
    const int64_t shard = ShardAt(position);
    return (position - RowsOf(shard).start) * shards + shard;
  }

  int64_t rows = 1;
  int64_t shards = 1;
};

// Whether a tensor of that shape can be in the order of `shards` shards.
inline bool FitsRowOrder(const Shape& shape, int64_t shards) {
  return shape.rank() > 0 && shards >= 1 && shards <= shape.dim(0);
}

}  // namespace shoal
