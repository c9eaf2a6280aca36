// Ops on sparse tensors, which are given as indices, values and a dense shape.

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/scratch.h"
#include "kernel/array_shapes.h"
#include "kernel/map_elements.h"
#include "kernel/op_registry.h"
#include "kernel/scatter_rows.h"
#include "ops/sparse/families.h"
#include "simd/accumulate.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

Status SparseProductShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const PartialShape values, InputOfRank(context, 1, 1, "a_values"));
  SHOAL_RETURN_IF_ERROR(
      MergeShapes(context.input(0), {values.dim(0), 2}, "a_indices and a pair for each value")
          .status());
  SHOAL_ASSIGN_OR_RETURN(const PartialShape a, KnownSizes(context, 2, "a_shape"));
  const PartialShape b = context.input(3);
  if ((a.has_rank() && a.rank() != 2) || (b.has_rank() && b.rank() != 2)) {
    return InvalidArgument("both operands must be matrices, but their shapes are ", a, " and ", b);
  }
  const bool flip_a = context.attrs()["adjoint_a"].AsBool();
  const bool flip_b = context.attrs()["adjoint_b"].AsBool();
  if (!PartialShape{a.dim(flip_a ? 0 : 1)}.CouldBe({b.dim(flip_b ? 1 : 0)})) {
    return InvalidArgument("Matrix size-incompatible: ", a, flip_a ? " transposed" : "", " times ",
                           b, flip_b ? " transposed" : "");
  }
  context.set_output(0, {a.dim(flip_a ? 1 : 0), b.dim(flip_b ? 0 : 1)});
  return OkStatus();
}

int64_t SparseProductCost(const KernelContext& context) {
  const Tensor& b = context.input(3);
  const Tensor& a_shape = context.input(2);
  if (b.rank() != 2 || a_shape.size() != 2) return 0;
  const auto bounded = [](int64_t size) { return std::clamp<int64_t>(size, 0, int64_t{1} << 30); };
  const int64_t rows = IndexAt(a_shape, context.attrs()["adjoint_a"].AsBool() ? 1 : 0);
  const int64_t columns = b.dim(context.attrs()["adjoint_b"].AsBool() ? 0 : 1);
  return (bounded(context.input(1).size()) + bounded(rows)) * bounded(columns);
}

// The elements of a matrix as the product takes them, before any transposition.
Tensor FactorElements(const Tensor& x, bool is_adjoint) {
  return is_adjoint && x.dtype() == DType::kComplex64 ? Conjugated(x) : WidenElements(x);
}

Status SparseProduct(KernelContext& context) {
  const bool flip_a = context.attrs()["adjoint_a"].AsBool();
  const bool flip_b = context.attrs()["adjoint_b"].AsBool();
  const Tensor values = FactorElements(context.input(1), flip_a);
  const Tensor b = FactorElements(context.input(3), flip_b);
  const Shape shape = context.output_shape();
  const int64_t depth = b.dim(flip_b ? 1 : 0);

  const IndexList pairs = ScratchIndices(context.input(0));
  IndexList rows(values.size());
  IndexList picks(values.size());
  for (int64_t i = 0; i < values.size(); ++i) {
    rows[i] = pairs[2 * i + (flip_a ? 1 : 0)];
    picks[i] = pairs[2 * i + (flip_a ? 0 : 1)];
    if (rows[i] < 0 || rows[i] >= shape.dim(0) || picks[i] < 0 || picks[i] >= depth) {
      return InvalidArgument("a_indices[", i, "] = [", pairs[2 * i], ",", pairs[2 * i + 1],
                             "] is out of bounds of the shape ", Shape(Indices(context.input(2))));
    }
  }

  Tensor out = Tensor::Zeros(b.dtype(), shape);
  const simd::Loop multiply = simd::FindLoop(simd::Op::kMul, out.dtype());
  const simd::Accumulator add(simd::Op::kAdd, out.dtype());
  const auto size = static_cast<int64_t>(SizeOf(out.dtype()));
  const int64_t width = shape.dim(1);
  char* const to = MutableBytesOf(out);
  void* const tables[] = {to};
  ForEachTargetRow(tables, width * size, width * size, rows, [&](int64_t i) {
    constexpr int64_t kTileElements = 256;
    alignas(64) char tile[kTileElements * sizeof(double)];
    for (int64_t first = 0; first < width; first += kTileElements) {
      const int64_t count = std::min(kTileElements, width - first);
      for (int64_t j = 0; flip_b && j < count; ++j) {
        std::memcpy(tile + j * size, BytesOf(b) + ((first + j) * depth + picks[i]) * size, size);
      }
      const char* piece = flip_b ? tile : BytesOf(b) + (picks[i] * width + first) * size;
      multiply(tile, {{piece, BytesOf(values) + i * size}, 0b10}, count);
      add(to + (rows[i] * width + first) * size, tile, count);
    }
  });
  context.SetOutput(0, ConvertElements(std::move(out), OutputType(context)));
  return OkStatus();
}

}  // namespace

void DefineSparseMatMulOps(OpRegistry& ops) {
  ops.Define("SparseTensorDenseMatMul", "The product of a sparse matrix and a dense one.")
      .In("a_indices", "Tindices")
      .In("a_values", "T")
      .In("a_shape", DType::kInt64)
      .In("b", "T")
      .Out("product", "T")
      .TypeAttr("T", kNumberTypes)
      .TypeAttr("Tindices", kIndexTypes, DType::kInt64)
      .Attr("adjoint_a", false)
      .Attr("adjoint_b", false)
      .Shape(SparseProductShape)
      .Cost(SparseProductCost)
      .Cpu(SparseProduct);
}

}  // namespace shoal
