#pragma once

#include "shoal/status.h"

namespace shoal {

// Loads one of Shoal's modules for good, and finds a function in it. A module lies beside the
// library: in a build folder, a wheel and an installation alike. Fails with kFailedPrecondition.
Result<void*> FindInModule(const char* file_name, const char* function);

}  // namespace shoal
