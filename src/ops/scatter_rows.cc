#include "ops/scatter_rows.h"

#include "ops/data_movement.h"
#include "ops/window.h"
#include "simd/accumulate.h"

namespace shoal {
void ScatterRows(simd::Op op, const Tensor& updates, std::span<const int64_t> rows,
                 int64_t row_elements, Tensor& table) {
  if (rows.empty()) return;
  const RowCopier copy(table, row_elements);
  const Tensor repeated_row = updates.rank() == 0 ? Filled(updates, {row_elements}) : Tensor();
  const char* const from = BytesOf(updates.rank() == 0 ? repeated_row : updates);
  const int64_t from_step = updates.rank() == 0 ? 0 : copy.row_bytes();
  char* const to = MutableBytesOf(table);
  void* const tables[] = {to};
  if (op == simd::Op::kCopy) {
    Overwrite(table, updates, updates.rank() == 0 ? std::ssize(rows) * row_elements : 1, [&] {
      ForEachTargetRow(tables, copy.row_bytes(), rows, [&](int64_t i) {
        copy(to + rows[i] * copy.row_bytes(), from + i * from_step);
      });
    });
  } else {
    const simd::Accumulator combine(op, table.dtype());
    ForEachTargetRow(tables, copy.row_bytes(), rows, [&](int64_t i) {
      combine(to + rows[i] * copy.row_bytes(), from + i * from_step, row_elements);
    });
  }
}

}  // namespace shoal
