// TopKV2 and InTopKV2.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "base/parallel_for.h"
#include "base/scratch.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/map_elements.h"
#include "kernel/op_registry.h"
#include "ops/nn/families.h"
#include "ops/nn/scores.h"
#include "tensor/elements.h"
#include "tensor/visit.h"

namespace shoal {
namespace {

Status TopKShape(ShapeContext& context) {
  PartialShape shape = context.input(0);
  SHOAL_ASSIGN_OR_RETURN(const int64_t k, KnownSize(context, 1, "k"));
  if (shape.rank() == 0 || (shape.dim(-1) != kUnknownDim && shape.dim(-1) < k)) {
    return InvalidArgument("the last axis of shape ", shape, " must have at least k elements");
  }
  shape.set_dim(shape.rank() - 1, k);
  context.set_output(0, shape);
  context.set_output(1, shape);
  return OkStatus();
}

// Puts first in `order` the places of the k greatest, NaN above all, the earlier of equals first.
template <typename T>
void RankRow(const T* row, int64_t k, IndexList& order) {
  std::iota(order.begin(), order.end(), 0);
  std::partial_sort(order.begin(), order.begin() + k, order.end(), [row](int64_t a, int64_t b) {
    if (row[a] < row[b] || row[b] < row[a]) return row[b] < row[a];
    const bool a_is_nan = std::isnan(row[a]);
    return a_is_nan != std::isnan(row[b]) ? a_is_nan : a < b;
  });
}

Status TopK(KernelContext& context) {
  constexpr TypeSet kTypes =
      kIndexTypes | TypeSet{DType::kFloat32, DType::kFloat64, DType::kUInt32, DType::kUInt64};
  const Tensor x = WidenElements(context.input(0));
  Tensor values(x.dtype(), context.output_shape());
  Tensor indices(DType::kInt64, values.shape());
  const int64_t width = x.dim(x.rank() - 1);
  const int64_t k = values.dim(x.rank() - 1);
  VisitType<kTypes>(x.dtype(), [&]<typename T>() {
    if (k == 0) return;
    ParallelFor(x.size() / width, 1 + 4096 / width, [&](int64_t begin, int64_t end) {
      IndexList order(width);
      for (int64_t r = begin; r < end; ++r) {
        const T* row = x.data<T>() + r * width;
        RankRow(row, k, order);
        for (int64_t i = 0; i < k; ++i) values.mutable_data<T>()[r * k + i] = row[order[i]];
        std::copy_n(order.begin(), k, indices.mutable_data<int64_t>() + r * k);
      }
    });
  });
  context.SetOutput(0, ConvertElements(std::move(values), OutputType(context, 0)));
  context.SetOutput(1, ConvertElements(std::move(indices), OutputType(context, 1)));
  return OkStatus();
}

Status InTopKShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 2, "k"));
  return ScoresShape(context).status();
}

Status InTopK(KernelContext& context) {
  const int64_t width = context.input(0).dim(1);
  const int64_t k = IndexAt(context.input(2));
  Tensor& out = context.Allocate();
  ParallelFor(out.size(), 1 + 16384 / (width + 1), [&](int64_t begin, int64_t end) {
    for (int64_t r = begin; r < end; ++r) {
      const float* row = context.input(0).data<float>() + r * width;
      const int64_t target = IndexAt(context.input(1), r);
      out.mutable_data<bool>()[r] =
          target >= 0 && target < width &&
          std::all_of(row, row + width, [](float score) { return std::isfinite(score); }) &&
          std::count_if(row, row + width, [&](float score) { return score > row[target]; }) < k;
    }
  });
  return OkStatus();
}

}  // namespace

void DefineTopKOps(OpRegistry& ops) {
  ops.Define("TopKV2", "The k greatest along the last axis and their places, always sorted.")
      .In("input", "T")
      .In("k", "Tk")
      .Out("values", "T")
      .Out("indices", "index_type")
      .Attr("sorted", true)
      .TypeAttr("T", kRealTypes)
      .TypeAttr("Tk", kIndexTypes, DType::kInt32)
      .TypeAttr("index_type", kIndexTypes, DType::kInt32)
      .Shape(TopKShape)
      .Cpu(TopK);
  ops.Define("InTopKV2",
             "Whether a row is finite and fewer than k of its scores beat its target's.")
      .In("predictions", DType::kFloat32)
      .In("targets", "T")
      .In("k", "T")
      .Out("precision", DType::kBool)
      .TypeAttr("T", kIndexTypes, DType::kInt32)
      .Shape(InTopKShape)
      .Cpu(InTopK);
}

}  // namespace shoal
