#include "ops/sparse/sparse_batches.h"

#include <algorithm>
#include <utility>

#include "kernel/array_shapes.h"
#include "tensor/elements.h"

namespace shoal {

Result<SparseParts> StackSparse(std::span<const SparseParts> items, const Shape& batch) {
  if (items.empty()) return InvalidArgument("a batch of sparse tensors must not be empty");
  if (batch.rank() == 0) return items[0];
  const int64_t rank = items[0].rank();
  std::vector<int64_t> dims(batch.dims().begin(), batch.dims().end());
  dims.resize(batch.rank() + rank);
  int64_t count = 0;
  for (const SparseParts& item : items) {
    if (item.rank() != rank) {
      return InvalidArgument("sparse tensors of ranks ", rank, " and ", item.rank(),
                             " cannot be in one batch");
    }
    count += item.count();
    const auto longest = dims.begin() + batch.rank();
    std::transform(item.dims().begin(), item.dims().end(), longest, longest,
                   [](int64_t a, int64_t b) { return std::max(a, b); });
  }

  SparseParts stacked{
      Tensor(DType::kInt64, {count, std::ssize(dims)}),
      items.size() == 1 ? items[0].values : Tensor(items[0].values.dtype(), {count}),
      Tensor::Vector<int64_t>(dims)};
  auto* out = stacked.indices.mutable_data<int64_t>();
  std::vector<int64_t> place(batch.rank());
  int64_t filled = 0;
  for (const SparseParts& item : items) {
    const IndexRows rows = item.rows();
    for (int64_t i = 0; i < rows.count(); ++i) {
      for (const int64_t index : place) *out++ = index;
      for (const int64_t index : rows[i]) *out++ = index;
    }
    if (items.size() > 1) CopyElements(item.values, 0, stacked.values, filled, rows.count());
    filled += rows.count();
    for (int axis = batch.rank() - 1; axis >= 0 && ++place[axis] == batch.dim(axis); --axis) {
      place[axis] = 0;
    }
  }
  return stacked;
}

Status UnstackSparse(const SparseParts& input, FunctionRef<void(int64_t, SparseParts)> take) {
  SHOAL_RETURN_IF_ERROR(input.CheckBounds());
  const SparseParts sorted = input.Sorted();
  const IndexRows rows = sorted.rows();
  const Tensor dense_shape = Tensor::Vector(sorted.dims().subspan(1));
  for (int64_t item = 0, begin = 0, end = 0; item < sorted.dims()[0]; ++item, begin = end) {
    while (end < rows.count() && rows[end][0] == item) ++end;
    SparseParts parts{Tensor(DType::kInt64, {end - begin, rows.rank() - 1}),
                      Tensor(sorted.values.dtype(), {end - begin}), dense_shape};
    auto* out = parts.indices.mutable_data<int64_t>();
    for (int64_t i = begin; i < end; ++i) out = std::ranges::copy(rows[i].subspan(1), out).out;
    CopyElements(sorted.values, begin, parts.values, 0, end - begin);
    take(item, std::move(parts));
  }
  return OkStatus();
}

Result<int64_t> SparseBatchSize(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const SparseSizes sizes, SparseInputSizes(context));
  if (sizes.rank == 0 || sizes.rank == 1) {
    return InvalidArgument("a batch of sparse tensors must have at least two axes, but has ",
                           sizes.rank);
  }
  SHOAL_ASSIGN_OR_RETURN(const PartialShape dims, KnownSizes(context, 2, "sparse_shape"));
  return dims.dim(0);
}

int64_t UnstackSparseCost(const KernelContext& context) {
  constexpr int64_t kCostOfAnItem = 64;
  const Tensor& dims = context.input(2);
  const int64_t items = dims.size() > 0 ? std::clamp<int64_t>(IndexAt(dims), 0, INT32_MAX) : 0;
  return context.input(0).size() + items * kCostOfAnItem;
}

Status CheckSparseType(const KernelContext& context, const SparseParts& item, int64_t position) {
  const DType wanted = OutputType(context, 1);
  if (item.values.dtype() == wanted) return OkStatus();
  return InvalidArgument("values of type ", wanted, " were asked for, but sparse tensor ", position,
                         " has ", item.values.dtype());
}

}  // namespace shoal
