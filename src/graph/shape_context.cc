#include "graph/shape_context.h"

#include "base/errors.h"
#include "tensor/elements.h"
#include "tensor/type_set.h"

namespace shoal {

Result<PartialShape> PartialShapeFromTensor(const Tensor& dims) {
  if (!kIndexTypes.Has(dims.dtype()) || dims.rank() != 1 || dims.size() > kMaxRank) {
    return InvalidArgument("a shape must be a vector of at most ", kMaxRank, " integers, not ",
                           dims.dtype(), dims.shape());
  }
  int64_t sizes[kMaxRank];
  for (int64_t axis = 0; axis < dims.size(); ++axis) {
    sizes[axis] = IndexAt(dims, axis);
    if (sizes[axis] < kUnknownDim) {
      return InvalidArgument("shape ", Summarize(dims, -1), " has a negative dimension");
    }
  }
  return PartialShape(std::span<const int64_t>(sizes, dims.size()));
}

Status SameAsInput(ShapeContext& context) {
  context.set_output(0, context.input(0));
  if (const auto shapes = context.handle_shapes(0); !shapes.empty())
    context.set_handle_shapes(0, shapes);
  return OkStatus();
}

Status ScalarOutputs(ShapeContext& context) {
  for (int i = 0; i < context.num_outputs(); ++i) context.set_output(i, PartialShape());
  return OkStatus();
}

Result<PartialShape> InputOfRank(ShapeContext& context, int index, int rank,
                                 std::string_view what) {
  PartialShape shape = context.input(index);
  if (!shape.has_rank()) return PartialShape::OfRank(rank);
  if (shape.rank() == rank) return shape;
  return InvalidArgument(what, " must have rank ", rank, ", but its shape is ", shape);
}

Result<int> NormalizeAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    return InvalidArgument("axis ", axis, " is not in [", -rank, ", ", rank, ")");
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

}  // namespace shoal
