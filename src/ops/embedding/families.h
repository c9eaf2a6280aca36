#pragma once

#include "ops/family.h"

namespace shoal {

void DefinePoolInPlaceOps(OpRegistry& ops);
void DefineRepeatedIdOps(OpRegistry& ops);

inline constexpr OpFamily kEmbeddingFamilies[] = {
    DefinePoolInPlaceOps,
    DefineRepeatedIdOps,
};

}  // namespace shoal
