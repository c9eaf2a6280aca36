// Tile and BroadcastTo.

#include <algorithm>
#include <vector>

#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/op_registry.h"
#include "kernel/window.h"
#include "ops/array/families.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

Status BroadcastToShape(ShapeContext& context) {
  const PartialShape input = context.input(0);
  SHOAL_ASSIGN_OR_RETURN(PartialShape shape, KnownSizes(context, 1, "shape"));
  if (!shape.has_rank()) return OkStatus();
  bool fits = input.rank() <= shape.rank();
  for (int from_end = 1; from_end <= input.rank() && fits; ++from_end) {
    if (input.dim(-from_end) == 1) continue;
    int64_t size = shape.dim(-from_end);
    fits = MergeSize(size, input.dim(-from_end));
    shape.set_dim(shape.rank() - from_end, size);
  }
  if (!fits) return InvalidArgument("cannot broadcast shape ", input, " to ", shape);
  context.set_output(0, std::move(shape));
  return OkStatus();
}

Status BroadcastTo(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(Tensor out, Broadcast(context.input(0), context.output_shape()));
  context.SetOutput(0, std::move(out));
  return OkStatus();
}

Status TileShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const PartialShape multiples, KnownSizes(context, 1, "multiples"));
  SHOAL_ASSIGN_OR_RETURN(const int rank, RankFromEither(context, multiples.rank(), "multiples"));
  if (rank < 0) return OkStatus();
  const PartialShape input = context.input(0);
  PartialShape shape = PartialShape::OfRank(rank);
  for (int axis = 0; axis < rank; ++axis) {
    shape.set_dim(axis, MultiplySizes(input.dim(axis), multiples.dim(axis)));
  }
  context.set_output(0, std::move(shape));
  return OkStatus();
}

int64_t TileCost(const KernelContext& context) {
  return std::min<int64_t>(context.input(0).size(), INT32_MAX) * BoundedProduct(context.input(1));
}

Status Tile(KernelContext& context) {
  const Tensor& input = context.input(0);
  const Shape shape = context.output_shape();
  Window window(input.shape());
  for (int axis = input.rank() - 1; axis >= 0; --axis) {
    const int64_t repeats = shape.dim(axis) / std::max<int64_t>(1, input.dim(axis));
    window.axes.insert(window.axes.begin() + axis, {repeats, 0});
  }
  context.SetOutput(0, ReadWindow(input, window, shape, context.PlaceOf(0, shape)));
  return OkStatus();
}

}  // namespace

void DefineTileOps(OpRegistry& ops) {
  ops.Define("BroadcastTo", "Repeats `input` along its missing and size-1 axes to fill `shape`.")
      .In("input", "T")
      .In("shape", "Tidx")
      .Out("output", "T")
      .TypeAttr("T")
      .TypeAttr("Tidx", kIndexTypes, DType::kInt32)
      .Shape(BroadcastToShape)
      .Cpu(BroadcastTo)
      .Cost(CostOfShapeInput<1>);
  ops.Define("Tile", "Repeats `input` along each axis as often as `multiples` says.")
      .In("input", "T")
      .In("multiples", "Tmultiples")
      .Out("output", "T")
      .TypeAttr("T")
      .TypeAttr("Tmultiples", kIndexTypes, DType::kInt32)
      .Shape(TileShape)
      .Cpu(Tile)
      .Cost(TileCost);
}

}  // namespace shoal
