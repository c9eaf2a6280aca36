// Elementwise functions of two sparse tensors. The result has the indices of both.

#include <algorithm>
#include <complex>
#include <utility>
#include <vector>

#include "base/scratch.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/map_elements.h"
#include "ops/sparse/families.h"
#include "ops/sparse/sparse_parts.h"

namespace shoal {
namespace {

Status SparsePairShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(SparseSizes a, SparseInputSizes(context, 0));
  SHOAL_ASSIGN_OR_RETURN(const SparseSizes b, SparseInputSizes(context, 3));
  if (!MergeSize(a.rank, b.rank)) {
    return InvalidArgument("the operands' ranks, ", a.rank, " and ", b.rank, ", differ");
  }
  if (context.num_inputs() > 6) SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 6, "thresh"));
  SetSparseOutputSizes(context, {.rank = a.rank});
  return OkStatus();
}

// `op` of the op's two operands, with zeros for what one of them lacks. Sets `pairs`.
Result<SparseParts> CombinePair(const KernelContext& context, simd::Op op, EntryPairs& pairs) {
  SHOAL_ASSIGN_OR_RETURN(const SparseParts a, SparseParts::FromInputs(context, 0));
  SHOAL_ASSIGN_OR_RETURN(const SparseParts b, SparseParts::FromInputs(context, 3));
  if (!std::ranges::equal(a.dims(), b.dims())) {
    return InvalidArgument("the operands' shapes, [", StrJoin(a.dims(), ","), "] and [",
                           StrJoin(b.dims(), ","), "], differ");
  }
  const IndexRows left = a.rows();
  const IndexRows right = b.rows();
  pairs = PairEntries(left, right);
  Tensor indices(DType::kInt64, {std::ssize(pairs.left), a.rank()});
  auto* out = indices.mutable_data<int64_t>();
  for (size_t i = 0; i < pairs.left.size(); ++i) {
    const auto index = pairs.left[i] >= 0 ? left[pairs.left[i]] : right[pairs.right[i]];
    out = std::ranges::copy(index, out).out;
  }
  return SparseParts{
      std::move(indices),
      MapElements(op, PickOrZero(a.values, pairs.left), PickOrZero(b.values, pairs.right)),
      a.dense_shape};
}

Tensor MagnitudesOf(const Tensor& values) {
  if (values.dtype() != DType::kComplex64) {
    return MapElements(simd::Op::kAbs, ConvertElements(values, DType::kFloat64));
  }
  Tensor magnitudes(DType::kFloat64, values.shape());
  std::ranges::transform(values.values<std::complex<float>>(), magnitudes.mutable_data<double>(),
                         [](std::complex<float> value) { return std::abs(value); });
  return magnitudes;
}

Status SparseAdd(KernelContext& context) {
  EntryPairs pairs;
  SHOAL_ASSIGN_OR_RETURN(SparseParts sum, CombinePair(context, simd::Op::kAdd, pairs));
  const double threshold = Converted(context.input(6), DType::kFloat64).scalar<double>();
  if (threshold > 0) {
    // Only a sum of two entries can be dropped.
    const Tensor magnitudes = MagnitudesOf(sum.values);
    IndexList kept;
    for (int64_t i = 0; i < sum.count(); ++i) {
      const bool is_sum = pairs.left[i] >= 0 && pairs.right[i] >= 0;
      if (!is_sum || !(magnitudes.data<double>()[i] < threshold)) kept.push_back(i);
    }
    sum = sum.Pick(kept);
  }
  std::move(sum).MoveToOutputs(context);
  return OkStatus();
}

template <simd::Op kOp>
Status SparseExtreme(KernelContext& context) {
  EntryPairs pairs;
  SHOAL_ASSIGN_OR_RETURN(SparseParts result, CombinePair(context, kOp, pairs));
  std::move(result).MoveToOutputs(context);
  return OkStatus();
}

Status SparseAddGradShape(ShapeContext& context) {
  for (const int side : {0, 1}) {
    SHOAL_ASSIGN_OR_RETURN(const PartialShape indices,
                           InputOfRank(context, side + 1, 2, "an operand's indices"));
    context.set_output(side, {indices.dim(0)});
  }
  return OkStatus();
}

Status SparseAddGrad(KernelContext& context) {
  for (const int side : {0, 1}) {
    SHOAL_ASSIGN_OR_RETURN(Tensor grad,
                           ValuesAt(context.input(side + 1), context.input(3), context.input(0)));
    context.SetOutput(side, std::move(grad));
  }
  return OkStatus();
}

OpBuilder OfSparsePair(OpBuilder op, TypeSet types) {
  return op.In("a_indices", DType::kInt64)
      .In("a_values", "T")
      .In("a_shape", DType::kInt64)
      .In("b_indices", DType::kInt64)
      .In("b_values", "T")
      .In("b_shape", DType::kInt64)
      .TypeAttr("T", types)
      .Shape(SparsePairShape);
}

OpBuilder ExtremeOfSparsePair(OpBuilder op) {
  return OfSparsePair(op, kRealTypes)
      .Out("output_indices", DType::kInt64)
      .Out("output_values", "T");
}

}  // namespace

void DefineSparsePairOps(OpRegistry& ops) {
  OfSparsePair(ops.Define("SparseAdd", "Adds sparse tensors, dropping sums smaller than `thresh`."),
               kNumberTypes)
      .In("thresh", "Treal")
      .Out("sum_indices", DType::kInt64)
      .Out("sum_values", "T")
      .Out("sum_shape", DType::kInt64)
      .TypeAttr("Treal", kRealTypes)
      .Cpu(SparseAdd);

  ops.Define("SparseAddGrad", "The gradients of the values that SparseAdd was given.")
      .In("backprop_val_grad", "T")
      .In("a_indices", DType::kInt64)
      .In("b_indices", DType::kInt64)
      .In("sum_indices", DType::kInt64)
      .Out("a_val_grad", "T")
      .Out("b_val_grad", "T")
      .TypeAttr("T", kNumberTypes)
      .Shape(SparseAddGradShape)
      .Cpu(SparseAddGrad);

  ExtremeOfSparsePair(ops.Define("SparseSparseMaximum", "The greater of two sparse tensors."))
      .Cpu(SparseExtreme<simd::Op::kMaximum>);
  ExtremeOfSparsePair(ops.Define("SparseSparseMinimum", "The lesser of two sparse tensors."))
      .Cpu(SparseExtreme<simd::Op::kMinimum>);
}

}  // namespace shoal
