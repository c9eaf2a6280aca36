#pragma once

#include <memory>
#include <vector>

#include "ops/fusion/fused_tiles.h"

namespace shoal {

// The kernel of a fused node. It passes over memory once, a tile at a time, with the very loops
// that the members would run. The members' own kernels run in turn instead for small operands that
// broadcast, for an update by such operands, and whenever something is wrong with the shapes.
std::unique_ptr<Kernel> MakeChainKernel(const Signature& types, std::vector<FusedLink> links);

}  // namespace shoal
