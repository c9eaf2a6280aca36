#pragma once

#include "graph/shape_context.h"
#include "graph/streamed_save.h"
#include "kernel/saveable.h"
#include "storage/checkpoint/data_writer.h"

namespace shoal {

// Writes all of `source`, whose tensors have been declared as `tensors`.
Status WriteSaveable(Saveable& source, std::span<const int> tensors, DataWriter& data);

// Checks the shapes of the prefix, names and slices, for a node that saves or restores `count`
// tensors.
Status CheckCheckpointInputs(ShapeContext& context, int64_t count);

}  // namespace shoal
