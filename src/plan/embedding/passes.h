#pragma once

#include "plan/graph_editor.h"

// The passes over embedding look-ups and their updates. The ops that they add are in
// ops/embedding/.

namespace shoal {

// Adam's update of a whole table takes the rows of a sparse gradient, in place of the dense tensor
// that they would be spread into.
void UpdateFromRows(GraphEditor& graph);

// Finds the repeats among a look-up's ids once, on the task that has the ids. Only distinct ids,
// their rows and the sums of their gradients then cross between tasks.
void RemoveRepeatedIds(GraphEditor& graph);

// Pools bags of rows straight into the concatenation that takes them, and spreads their gradients
// straight from its gradient.
void PoolInPlace(GraphEditor& graph);

// The nodes that lead from one feature to its ids become one, which leaves the columns of a model
// to run side by side. It follows the fusion of elementwise nodes.
void GroupColumns(GraphEditor& graph);
// So do a pooling and the nodes that TensorFlow's safe look-up puts after it, and their gradients.
void GroupPoolings(GraphEditor& graph);
void GroupPoolingGradients(GraphEditor& graph);

}  // namespace shoal
