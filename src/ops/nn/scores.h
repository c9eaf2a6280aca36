#pragma once

#include "graph/shape_context.h"
#include "kernel/array_shapes.h"

namespace shoal {

// For an op that takes a matrix of scores and a label for each row, and gives a value for each row.
// It sets the shape of that output, and returns the shape of the scores.
inline  // For a matrix of scores and a vector with a class for each row. Output 0 is like that
        // vector.
    Result<PartialShape>
    ScoresShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(PartialShape scores, InputOfRank(context, 0, 2, "the scores"));
  SHOAL_ASSIGN_OR_RETURN(const PartialShape rows, MergeShapes(scores.Slice(0, 1), context.input(1),
                                                              "the rows of scores and the labels"));
  context.set_output(0, rows);
  scores.set_dim(0, rows.dim(0));
  return scores;
}

}  // namespace shoal
