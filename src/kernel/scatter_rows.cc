#include "kernel/scatter_rows.h"

#include "kernel/data_movement.h"
#include "kernel/window.h"
#include "simd/accumulate.h"

namespace shoal {

void ScatterRows(simd::Op op, const Tensor& updates, std::span<const int64_t> rows,
                 int64_t row_elements, Tensor& table) {
  if (rows.empty()) return;
  Tensor* const arrays[] = {&table};
  RowScatterer(op, updates, row_elements)({arrays, rows, {}});
}

RowScatterer::RowScatterer(simd::Op op, const Tensor& updates, int64_t row_elements)
    : updates_(updates), row_elements_(row_elements) {
  if (op != simd::Op::kCopy) combine_.emplace(op, updates.dtype());
  if (updates.rank() == 0) repeated_row_ = Filled(updates, {row_elements});
}

void RowScatterer::operator()(const Table::Rows& some) const {
  Tensor& table = *some.arrays[0];
  const RowCopier copy(table, row_elements_);
  const int64_t row_bytes = copy.row_bytes();
  const int64_t stride = some.Stride(row_bytes);
  const bool repeats = updates_.rank() == 0;
  const char* const from = BytesOf(repeats ? repeated_row_ : updates_);
  const int64_t from_step = repeats ? 0 : row_bytes;
  char* const to = MutableBytesOf(table);
  void* const tables[] = {to};
  if (combine_) {
    return ForEachTargetRow(tables, row_bytes, stride, some.rows, [&](int64_t i) {
      (*combine_)(to + some.rows[i] * stride, from + some.PositionOf(i) * from_step, row_elements_);
    });
  }
  Overwrite(table, updates_, repeats ? std::ssize(some.rows) * row_elements_ : 1, [&] {
    ForEachTargetRow(tables, row_bytes, stride, some.rows, [&](int64_t i) {
      copy(to + some.rows[i] * stride, from + some.PositionOf(i) * from_step);
    });
  });
}

}  // namespace shoal
