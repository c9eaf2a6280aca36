#include "ops/support/nd_indices.h"

#include <algorithm>

#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "tensor/elements.h"

namespace shoal {

Result<PartialShape> NdSlicesShape(const PartialShape& tensor, const PartialShape& indices) {
  SHOAL_RETURN_IF_ERROR(AxesFrom(indices, 1, "indices").status());
  const int64_t depth = indices.dim(-1);
  if (!tensor.has_rank() || depth == kUnknownDim) return PartialShape::Unknown();
  if (depth > tensor.rank()) {
    return InvalidArgument("indices of shape ", indices, " have more coordinates than shape ",
                           tensor, " has axes");
  }
  return indices.Slice(0, indices.rank() - 1)
      .Concat(tensor.Slice(static_cast<int>(depth), tensor.rank()));
}

Result<NdSlices> LocateNdSlices(const Shape& tensor, const Tensor& indices) {
  Shape batch = indices.shape();
  const auto depth = static_cast<int>(batch.dim(batch.rank() - 1));
  batch.Erase(batch.rank() - 1);
  const IndexList coordinates = ScratchIndices(indices);
  NdSlices slices = {IndexList(batch.num_elements()), tensor.Product(depth, tensor.rank())};
  // An axis at a time, since there are few. Each stops at the first bad index so far.
  int64_t good = batch.num_elements();
  int64_t* const rows = slices.rows.data();
  for (int axis = 0; axis < depth; ++axis) {
    const int64_t size = tensor.num_elements() == 0 ? 0 : tensor.dim(axis);
    for (int64_t i = 0; i < good; ++i) {
      const int64_t coordinate = coordinates[i * depth + axis];
      if (coordinate < 0 || coordinate >= size) {
        good = i;
        break;
      }
      rows[i] = rows[i] * size + coordinate;
    }
  }
  if (good == batch.num_elements()) return slices;
  return InvalidArgument("indices", CoordinatesOf(batch, good), " = [",
                         StrJoin(std::span(coordinates).subspan(good * depth, depth)),
                         "] does not index into shape ", tensor);
}

Status CheckBadIndicesPolicy(const Attrs& attrs) {
  const std::string& policy = attrs["bad_indices_policy"].AsString();
  if (policy.empty() || policy == "DEFAULT" || policy == "ERROR") return OkStatus();
  return Unimplemented("bad_indices_policy '", policy,
                       "' is not supported; a bad index always fails");
}

}  // namespace shoal
