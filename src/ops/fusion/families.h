#pragma once

#include "ops/family.h"

namespace shoal {

void DefineFusedOps(OpRegistry& ops);

inline constexpr OpFamily kFusionFamilies[] = {
    DefineFusedOps,
};

}  // namespace shoal
