#pragma once

#include "ops/family.h"

namespace shoal {

void DefineColumnOps(OpRegistry& ops);
void DefinePoolInPlaceOps(OpRegistry& ops);
void DefineRepeatedIdOps(OpRegistry& ops);

inline constexpr OpFamily kEmbeddingFamilies[] = {
    DefineColumnOps,
    DefinePoolInPlaceOps,
    DefineRepeatedIdOps,
};

}  // namespace shoal
