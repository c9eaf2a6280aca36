#pragma once

namespace shoal {

class GradientRegistry;

// One function for each file of gradients, called by name so that nothing hangs on link order.
void DefineStructuralGradients(GradientRegistry& gradients);
void DefineTensorArrayGradients(GradientRegistry& gradients);
void DefineElementwiseGradients(GradientRegistry& gradients);
void DefineReductionGradients(GradientRegistry& gradients);
void DefineProductGradients(GradientRegistry& gradients);
void DefineMatrixGradients(GradientRegistry& gradients);
void DefineNetworkGradients(GradientRegistry& gradients);
void DefineArrayGradients(GradientRegistry& gradients);
void DefineLookupGradients(GradientRegistry& gradients);
void DefineSparseGradients(GradientRegistry& gradients);

}  // namespace shoal
