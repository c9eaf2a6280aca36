#pragma once

#include "plan/graph_editor.h"

// The passes over a model's dense layers. The ops that they add are in ops/fusion/.

namespace shoal {

// A bias, a ReLU and a ReLU's gradient become part of the product that they follow.
void FuseIntoProducts(GraphEditor& graph);

// The gradient of a gather along an inner axis is summed in one pass, without its two transposes.
void SumAlongAxis(GraphEditor& graph);

// A Transpose before or after a product becomes part of it, and moves no element.
void AbsorbTransposes(GraphEditor& graph);

// The gradient of a wide layer's bias is summed by the product that makes the layer's gradient.
void SumBiasGradients(GraphEditor& graph);

// A product whose result is only split into columns writes each part where it belongs, and leaves
// out those that nothing takes.
void AbsorbSplits(GraphEditor& graph);

// A concatenation of columns that is only multiplied is never made: products read its pieces.
void AbsorbConcats(GraphEditor& graph);

// The nodes between two wide layers, such as concatenations, normalizations, narrow layers and
// their gradients, become one that runs them on a block of rows at a time. It follows the fusion of
// elementwise nodes.
void GroupIntoRowBlocks(GraphEditor& graph);

}  // namespace shoal
