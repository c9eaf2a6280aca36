#include "state/gradient_sum.h"

#include <algorithm>
#include <numeric>

#include "base/errors.h"
#include "base/parallel_for.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/scatter_rows.h"
#include "simd/accumulate.h"
#include "tensor/elements.h"
#include "tensor/storage.h"

namespace shoal {
namespace {

// Divides `elements` elements of an exclusive tensor, from `first` on.
void Divide(Tensor& tensor, int64_t first, int64_t elements, int64_t count) {
  if (count == 1) return;
  const simd::Accumulator divide(simd::Op::kDiv, tensor.dtype());
  const Tensor divisor = Converted(Tensor::Scalar(count), tensor.dtype());
  const auto stride = static_cast<int64_t>(SizeOf(tensor.dtype()));
  char* const data = MutableBytesOf(tensor) + first * stride;
  ParallelFor(elements, GrainOf(stride), [&](int64_t begin, int64_t end) {
    divide.WithScalar(data + begin * stride, divisor.raw(), end - begin);
  });
}

Shape WithRows(Shape shape, int64_t rows) {
  shape.set_dim(0, rows);
  return shape;
}

}  // namespace

Status GradientSum::Add(GradientValue gradient) {
  const Tensor& values = gradient.values;
  if (count_ > 0) {
    const Shape wanted = is_sparse_ ? WithRows(total_.shape(), values.dim(0)) : total_.shape();
    if (values.shape() != wanted) {
      return InvalidArgument("Shape mismatch: the gradients so far call for ", wanted, ", not ",
                             values.shape());
    }
  }
  if (is_sparse_) {
    AddRows(gradient);
  } else if (count_ == 0) {
    total_ = KeepInput(std::move(gradient.values));
  } else {
    if (!total_.IsExclusive()) total_ = total_.Copy();
    simd::Accumulate(simd::Op::kAdd, values.dtype(), total_.mutable_raw(), values.raw(),
                     values.size());
  }
  ++count_;
  return OkStatus();
}

void GradientSum::AddRows(const GradientValue& gradient) {
  const Tensor& values = gradient.values;
  const int64_t elements = values.shape().Product(1, values.rank());
  const int64_t used = std::ssize(rows_);
  if (const int64_t most = used + values.dim(0); count_ == 0 || most > total_.dim(0)) {
    constexpr size_t kBytesPerId = 64;
    Tensor larger = Tensor::Zeros(values.dtype(), WithRows(values.shape(), used + most));
    charge_.Resize(MultiplySizes(used + most, kBytesPerId), "the ids of a gradient").ThrowIfError();
    if (used > 0) CopyElements(total_, 0, larger, 0, used * elements);
    total_ = std::move(larger);
  }
  IndexList targets;
  targets.reserve(gradient.ids.size());
  for (const int64_t id : gradient.ids) {
    const auto [entry, is_new] = row_of_id_.try_emplace(id, std::ssize(rows_));
    if (is_new) rows_.push_back({id});
    Row& row = rows_[entry->second];
    if (std::exchange(row.last_gradient, count_) != count_) ++row.count;
    targets.push_back(entry->second);
  }
  ScatterRows(simd::Op::kAdd, values, targets, elements, total_);
}

GradientValue GradientSum::Take(bool mean) && {
  if (!is_sparse_) {
    // With more than one gradient, the total is exclusive.
    if (mean) Divide(total_, 0, total_.size(), count_);
    return {std::move(total_)};
  }
  IndexList order(rows_.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(),
            [&](int64_t a, int64_t b) { return rows_[a].id < rows_[b].id; });
  const int64_t elements = total_.shape().Product(1, total_.rank());
  GradientValue result = {Tensor(total_.dtype(), WithRows(total_.shape(), std::ssize(order)))};
  GatherRows(RowCopier(result.values, elements), BytesOf(total_), order,
             MutableBytesOf(result.values));
  for (const int64_t row : order) {
    if (mean) Divide(result.values, std::ssize(result.ids) * elements, elements, rows_[row].count);
    result.ids.push_back(rows_[row].id);
  }
  return result;
}

}  // namespace shoal
