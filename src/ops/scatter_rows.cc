#include "ops/scatter_rows.h"

#include "base/parallel_for.h"
#include "base/threads.h"
#include "ops/data_movement.h"
#include "ops/window.h"
#include "simd/accumulate.h"

namespace shoal {
namespace {

// Calls update(address of row rows[i], i).
template <typename Update>
void ForEachTarget(char* table, int64_t row_bytes, std::span<const int64_t> rows,
                   const Update& update) {
  if (row_bytes == 0) return;
  const int64_t count = std::ssize(rows);
  // Every thread reads all of `rows`, which pays only if a row is at least a cache line.
  const bool shares = row_bytes >= 64 && count > 4 * GrainOf(row_bytes);
  const int64_t shards = shares ? AvailableCores() : 1;
  ParallelFor(shards, 1, [&](int64_t first_shard, int64_t end_shard) {
    const bool takes_all = end_shard - first_shard == shards;
    const auto is_mine = [&](int64_t row) {
      if (row < 0 || takes_all) return row >= 0;
      const auto hash = static_cast<uint32_t>(static_cast<uint64_t>(row) * 0x9E3779B1U);
      const int64_t shard = (int64_t{hash} * shards) >> 32;
      return shard >= first_shard && shard < end_shard;
    };
    for (int64_t i = 0; i < count; ++i) {
      if (const int64_t ahead = i + kPrefetchDistance; ahead < count && is_mine(rows[ahead])) {
        PrefetchRow(table + rows[ahead] * row_bytes, row_bytes);
      }
      if (is_mine(rows[i])) update(table + rows[i] * row_bytes, i);
    }
  });
}

}  // namespace

void ScatterRows(simd::Op op, const Tensor& updates, std::span<const int64_t> rows,
                 int64_t row_elements, Tensor& table) {
  if (rows.empty()) return;
  const RowCopier copy(table.dtype(), row_elements);
  const Tensor repeated_row = updates.rank() == 0 ? Filled(updates, {row_elements}) : Tensor();
  const char* const from = BytesOf(updates.rank() == 0 ? repeated_row : updates);
  const int64_t from_step = updates.rank() == 0 ? 0 : copy.row_bytes();
  if (op == simd::Op::kCopy) {
    ForEachTarget(MutableBytesOf(table), copy.row_bytes(), rows,
                  [&](char* row, int64_t i) { copy(row, from + i * from_step); });
  } else {
    const simd::Accumulator combine(op, table.dtype());
    ForEachTarget(MutableBytesOf(table), copy.row_bytes(), rows,
                  [&](char* row, int64_t i) { combine(row, from + i * from_step, row_elements); });
  }
}

}  // namespace shoal
