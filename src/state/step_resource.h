#pragma once

#include <memory>
#include <string_view>

#include "kernel/kernel.h"
#include "kernel/resource.h"

namespace shoal {

// Gives a new resource to the step, under a name of its own, and returns its handle.
//
// It ends with the step at the latest. Once nothing holds a handle to it, a later call frees it, so
// that a loop which makes one in each iteration does not pile them up.
Tensor AddStepResource(KernelContext& context, std::string_view kind,
                       const std::shared_ptr<Resource>& resource);

}  // namespace shoal
