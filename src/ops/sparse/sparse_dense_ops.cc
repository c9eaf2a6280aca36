// Elementwise functions of a sparse tensor and a dense one.

#include <algorithm>
#include <utility>
#include <vector>

#include "base/scratch.h"
#include "kernel/array_shapes.h"
#include "kernel/map_elements.h"
#include "kernel/scatter_rows.h"
#include "ops/sparse/families.h"
#include "ops/sparse/sparse_parts.h"

namespace shoal {
namespace {

// For each entry, the flat position of its partner in a tensor that broadcasts to the dense shape.
Result<IndexList> PartnersIn(const Shape& dense, const SparseParts& sparse) {
  const int64_t missing = sparse.rank() - dense.rank();
  bool stretches = missing >= 0;
  for (int axis = 0; stretches && axis < dense.rank(); ++axis) {
    stretches = dense.dim(axis) == 1 || dense.dim(axis) == sparse.dims()[missing + axis];
  }
  if (!stretches) {
    return InvalidArgument("a dense tensor of shape ", dense,
                           " does not broadcast to a sparse one of shape [",
                           StrJoin(sparse.dims(), ","), "]");
  }
  SHOAL_RETURN_IF_ERROR(sparse.CheckBounds());
  const IndexRows rows = sparse.rows();
  IndexList positions(rows.count());
  for (int axis = 0; axis < dense.rank(); ++axis) {
    const int64_t size = dense.dim(axis);
    for (int64_t i = 0; size != 1 && i < rows.count(); ++i) {
      positions[i] = positions[i] * size + rows[i][missing + axis];
    }
  }
  return positions;
}

Status SparseCwiseShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const SparseSizes sizes, SparseInputSizes(context));
  context.set_output(0, {sizes.count});
  return OkStatus();
}

template <simd::Op kOp>
Status SparseCwise(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(SparseParts sparse, SparseParts::FromInputs(context));
  const Tensor& dense = context.input(3);
  SHOAL_ASSIGN_OR_RETURN(const IndexList positions, PartnersIn(dense.shape(), sparse));
  Tensor partners = PickRows(dense.Reshaped({dense.size()}), positions);
  if (kOp == simd::Op::kDiv && IsInteger(dense.dtype())) {
    const Tensor divisors = ConvertElements(partners, DType::kInt64);
    if (std::ranges::count(divisors.values<int64_t>(), 0) > 0) {
      return InvalidArgument("Integer division by zero");
    }
  }
  context.SetOutput(0, MapElements(kOp, std::move(sparse.values), std::move(partners)));
  return OkStatus();
}

Status SparseDenseAddShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(SparseInputSizes(context).status());
  SHOAL_ASSIGN_OR_RETURN(const PartialShape sparse, KnownSizes(context, 2, "a_shape"));
  SHOAL_ASSIGN_OR_RETURN(PartialShape shape,
                         MergeShapes(sparse, context.input(3), "the sparse and the dense operand"));
  context.set_output(0, std::move(shape));
  return OkStatus();
}

Status SparseDenseAdd(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const SparseParts sparse, SparseParts::FromInputs(context));
  Tensor sum = context.TakeInput(3);
  SHOAL_ASSIGN_OR_RETURN(const IndexList positions, PartnersIn(sum.shape(), sparse));
  if (!sum.IsExclusive()) sum = sum.Copy();
  ScatterRows(simd::Op::kAdd, sparse.values, positions, 1, sum);
  context.SetOutput(0, std::move(sum));
  return OkStatus();
}

OpBuilder AtSparseEntries(OpBuilder op) {
  return op.In("sp_indices", DType::kInt64)
      .In("sp_values", "T")
      .In("sp_shape", DType::kInt64)
      .In("dense", "T")
      .Out("output", "T")
      .TypeAttr("T", kNumberTypes)
      .Shape(SparseCwiseShape);
}

}  // namespace

void DefineSparseDenseOps(OpRegistry& ops) {
  AtSparseEntries(ops.Define("SparseDenseCwiseAdd", "Each entry plus the dense tensor there."))
      .Cpu(SparseCwise<simd::Op::kAdd>);
  AtSparseEntries(ops.Define("SparseDenseCwiseMul", "Each entry times the dense tensor there."))
      .Cpu(SparseCwise<simd::Op::kMul>);
  AtSparseEntries(ops.Define("SparseDenseCwiseDiv", "Each entry over the dense tensor there."))
      .Cpu(SparseCwise<simd::Op::kDiv>);

  ops.Define("SparseTensorDenseAdd", "The dense sum of a sparse tensor and a dense one.")
      .In("a_indices", "Tindices")
      .In("a_values", "T")
      .In("a_shape", "Tindices")
      .In("b", "T")
      .Out("output", "T")
      .TypeAttr("T", kNumberTypes)
      .TypeAttr("Tindices", kIndexTypes)
      .Shape(SparseDenseAddShape)
      .Cpu(SparseDenseAdd);
}

}  // namespace shoal
