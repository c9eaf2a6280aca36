#pragma once

#include "shoal/graph.h"

namespace shoal {

// For each row of `data`, the product of the other rows that have its id, in the widest type of
// its kind. The ids may come in any order, and their shape is the beginning of the data's.
Output ProductsOfOtherRows(const Output& data, const Output& ids);

}  // namespace shoal
