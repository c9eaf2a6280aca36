#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "base/parallel_for.h"
#include "base/threads.h"
#include "kernel/data_movement.h"
#include "kernel/table.h"
#include "shoal/tensor.h"
#include "simd/accumulate.h"
#include "simd/elementwise.h"

namespace shoal {

// Combines row i of `updates` into row rows[i] of `table`, both seen as rows of `row_elements`.
// Op::kCopy overwrites, and takes any type. A scalar `updates` stands for every element. Negative
// rows are skipped; the others are not checked.
//
// A large job uses all cores, but a row that repeats gets its updates on one thread and in order,
// so the result does not depend on the number of threads.
void ScatterRows(simd::Op op, const Tensor& updates, std::span<const int64_t> rows,
                 int64_t row_elements, Tensor& table);

// The same for a Table. For plain types it can fail only as it is made. `updates` must outlive it.
class RowScatterer {
 public:
  RowScatterer(simd::Op op, const Tensor& updates, int64_t row_elements);
  void operator()(const Table::Rows& some) const;

 private:
  const Tensor& updates_;
  int64_t row_elements_;
  // Empty for Op::kCopy.
  std::optional<simd::Accumulator> combine_;
  Tensor repeated_row_;
};

// The walk behind both: calls update(i), having asked for row rows[i] of each table in good time.
// A table's rows lie `stride` bytes apart.
template <typename Update>
void ForEachTargetRow(std::span<void* const> tables, int64_t row_bytes, int64_t stride,
                      std::span<const int64_t> rows, const Update& update) {
  if (row_bytes == 0) return;
  const int64_t count = std::ssize(rows);
  // Every thread reads all of `rows`, which pays only if a row is at least a cache line.
  const bool shares = row_bytes >= 64 && count > 4 * GrainOf(row_bytes);
  const int64_t shards = shares ? AvailableCores() : 1;
  ParallelFor(shards, 1, [&](int64_t first_shard, int64_t end_shard) {
    const bool takes_all = end_shard - first_shard == shards;
    const auto is_mine = [=](int64_t row) {
      if (row < 0 || takes_all) return row >= 0;
      const auto hash = static_cast<uint32_t>(static_cast<uint64_t>(row) * 0x9E3779B1U);
      const int64_t shard = (int64_t{hash} * shards) >> 32;
      return shard >= first_shard && shard < end_shard;
    };
    for (int64_t i = -kPrefetchDistance; i < count; ++i) {
      if (const int64_t ahead = i + kPrefetchDistance; ahead < count && is_mine(rows[ahead])) {
        for (void* table : tables)
          PrefetchRow(static_cast<char*>(table) + rows[ahead] * stride, row_bytes);
      }
      if (i >= 0 && is_mine(rows[i])) update(i);
    }
  });
}

}  // namespace shoal
