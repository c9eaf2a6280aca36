#include "kernel/table.h"

#include "kernel/data_movement.h"
#include "tensor/elements.h"

namespace shoal {

Result<IndexList> CheckedKeys(const Table& table, const Shape& shape, const Tensor& indices) {
  if (table.takes_any_key()) return ScratchIndices(indices);
  return CheckedIndices(indices, shape.dim(0));
}

}  // namespace shoal
