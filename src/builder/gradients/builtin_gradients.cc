#include "builder/autodiff/gradient_registry.h"
#include "builder/gradients/families.h"

namespace shoal {
namespace {

GradientRegistry DefineAll() {
  GradientRegistry gradients;
  DefineStructuralGradients(gradients);
  DefineTensorArrayGradients(gradients);
  DefineElementwiseGradients(gradients);
  DefineReductionGradients(gradients);
  DefineProductGradients(gradients);
  DefineMatrixGradients(gradients);
  DefineNetworkGradients(gradients);
  DefineArrayGradients(gradients);
  DefineLookupGradients(gradients);
  DefineSparseGradients(gradients);
  return gradients;
}

}  // namespace

const GradientRegistry& BuiltinGradients() {
  static const auto& gradients = *new GradientRegistry(DefineAll());
  return gradients;
}

}  // namespace shoal
