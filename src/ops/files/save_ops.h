#pragma once

#include "graph/shape_context.h"
#include "graph/streamed_save.h"

namespace shoal {

// Checks the shapes of the prefix, names and slices, for a node that saves or restores `count`
// tensors.
Status CheckCheckpointInputs(ShapeContext& context, int64_t count);

}  // namespace shoal
