#pragma once

#include <vector>

#include "builder/region.h"
#include "shoal/gradients.h"

// Operations on gradients that may be dense or sparse.
namespace shoal::builder {

// Sparse only if all of `terms` are. There is at least one.
Gradient SumGradients(const std::vector<Gradient>& terms);
// `gradient` as nodes of `region` may use it.
Gradient CaptureGradient(Region* region, const Gradient& gradient);
// The gradient of `x`, from the one that each branch of a cond has for it. One may be missing.
Gradient JoinGradients(const Output& x, BranchRegion& branch, Gradient own, Gradient others);
// Makes each wait for all.
void GateGradients(std::vector<Gradient>& gradients);

}  // namespace shoal::builder
