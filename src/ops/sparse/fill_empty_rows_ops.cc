#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "base/counted_allocator.h"
#include "base/scratch.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/map_elements.h"
#include "kernel/scatter_rows.h"
#include "ops/sparse/families.h"
#include "ops/sparse/sparse_parts.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

Status FillEmptyRowsShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const SparseSizes sizes, SparseInputSizes(context));
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 3, "default_value"));
  if (sizes.rank == 0) return InvalidArgument("a sparse tensor of rank 0 has no rows");
  SHOAL_ASSIGN_OR_RETURN(const PartialShape dims, context.ValueAsShape(2));
  context.set_output(0, {kUnknownDim, sizes.rank});
  context.set_output(1, {kUnknownDim});
  context.set_output(2, {dims.dim(0)});
  context.set_output(3, {sizes.count});
  return OkStatus();
}

int64_t FillEmptyRowsCost(const KernelContext& context) {
  const Tensor& dims = context.input(2);
  const int64_t rows = dims.size() > 0 ? std::clamp<int64_t>(IndexAt(dims), 0, INT32_MAX) : 0;
  return context.input(0).size() + rows;
}

// The entries are grouped by row, and keep their order within it.
Status FillEmptyRows(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(SparseParts input, SparseParts::FromInputs(context));
  const IndexRows rows = input.rows();
  const int64_t height = input.dims()[0];
  auto* const is_empty = context.Allocate(2, {height}).mutable_data<bool>();
  auto* const places = context.Allocate(3).mutable_data<int64_t>();
  std::fill_n(is_empty, height, true);
  bool is_grouped = true;
  for (int64_t i = 0, last = 0; i < rows.count(); ++i) {
    const int64_t row = rows[i][0];
    if (row < 0 || row >= height) return EntryOutOfBounds(i, rows[i], input.dims());
    is_empty[row] = false;
    is_grouped &= row >= std::exchange(last, row);
  }
  const int64_t added = std::count(is_empty, is_empty + height, true);
  if (is_grouped && added == 0) {
    std::iota(places, places + rows.count(), 0);
    context.SetOutput(0, std::move(input.indices));
    context.SetOutput(1, std::move(input.values));
    return OkStatus();
  }

  // Every row's first place is filled in as if the row were empty, and the entries then take
  // theirs.
  Tensor indices = Tensor::Zeros(DType::kInt64, {rows.count() + added, rows.rank()});
  auto* const out = indices.mutable_data<int64_t>();
  CountedVector<int64_t> next(height);
  for (int64_t i = 0; i < rows.count(); ++i) ++next[rows[i][0]];
  for (int64_t row = 0, start = 0; row < height; ++row) {
    out[start * rows.rank()] = row;
    start += std::max<int64_t>(1, std::exchange(next[row], start));
  }
  for (int64_t i = 0; i < rows.count(); ++i) places[i] = next[rows[i][0]]++;
  for (int64_t axis = 0; axis < rows.rank(); ++axis) {
    for (int64_t i = 0; i < rows.count(); ++i) out[places[i] * rows.rank() + axis] = rows[i][axis];
  }
  CountedVector<int64_t> sources(indices.dim(0), -1);
  for (int64_t i = 0; i < rows.count(); ++i) sources[places[i]] = i;
  context.SetOutput(0, std::move(indices));
  context.SetOutput(1, PickOr(input.values, sources, context.input(3)));
  return OkStatus();
}

Status FillEmptyRowsGradShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(PartialShape places, InputOfRank(context, 0, 1, "reverse_index_map"));
  SHOAL_RETURN_IF_ERROR(InputOfRank(context, 1, 1, "grad_values").status());
  context.set_output(0, std::move(places));
  context.set_output(1, {});
  return OkStatus();
}

Status FillEmptyRowsGrad(KernelContext& context) {
  const Tensor& grad = context.input(1);
  SHOAL_ASSIGN_OR_RETURN(const IndexList places,
                         CheckedIndices(context.input(0), grad.size(), "reverse_index_map"));
  context.SetOutput(0, PickRows(grad, places));
  // The default's gradient is the sum of what no entry claims.
  IndexList targets(grad.size());
  for (const int64_t place : places) targets[place] = -1;
  const Tensor wide = WidenElements(grad);
  Tensor sum = Tensor::Zeros(wide.dtype(), {});
  ScatterRows(simd::Op::kAdd, wide, targets, 1, sum);
  context.SetOutput(1, ConvertElements(std::move(sum), grad.dtype()));
  return OkStatus();
}

}  // namespace

void DefineFillEmptyRowsOps(OpRegistry& ops) {
  ops.Define("SparseFillEmptyRows", "Gives each row that has no entry one of `default_value`.")
      .In("indices", DType::kInt64)
      .In("values", "T")
      .In("dense_shape", DType::kInt64)
      .In("default_value", "T")
      .Out("output_indices", DType::kInt64)
      .Out("output_values", "T")
      .Out("empty_row_indicator", DType::kBool)
      .Out("reverse_index_map", DType::kInt64)
      .TypeAttr("T")
      .Shape(FillEmptyRowsShape)
      .Cost(FillEmptyRowsCost)
      .Cpu(FillEmptyRows);

  ops.Define("SparseFillEmptyRowsGrad", "The gradients of SparseFillEmptyRows' values and default.")
      .In("reverse_index_map", DType::kInt64)
      .In("grad_values", "T")
      .Out("d_values", "T")
      .Out("d_default_value", "T")
      .TypeAttr("T", kNumberTypes)
      .Shape(FillEmptyRowsGradShape)
      .Cpu(FillEmptyRowsGrad);
}

}  // namespace shoal
