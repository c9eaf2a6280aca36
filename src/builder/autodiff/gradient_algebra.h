#pragma once

#include <vector>

#include "builder/flow/region.h"
#include "shoal/gradients.h"

// Operations on gradients that may be dense or sparse.
namespace shoal::builder {

// The values and the indices of `gradient`, which are those of all rows if it is dense.
IndexedSlices AsSlices(const Gradient& gradient, DType index_type);
// Sparse only if all of `terms` are. There is at least one.
Gradient SumGradients(const std::vector<Gradient>& terms);
// `gradient` as nodes of `region` may use it.
Gradient CaptureGradient(Region* region, const Gradient& gradient);
// The gradient of `x`, from the one that each branch of a cond has for it. One may be missing.
// It is sparse unless one of them is dense.
Gradient JoinGradients(const Output& x, BranchRegion& branch, Gradient own, Gradient others);
// Makes each wait for all.
void GateGradients(std::vector<Gradient>& gradients);

}  // namespace shoal::builder
