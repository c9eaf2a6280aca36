#pragma once

#include "ops/family.h"

namespace shoal {

void DefineFusedOps(OpRegistry& ops);
void DefineLayerOps(OpRegistry& ops);
void DefineRowBlocksOps(OpRegistry& ops);
void DefineSumAlongAxisOps(OpRegistry& ops);
void DefineTransposedProductOps(OpRegistry& ops);
void DefineViewShapeOps(OpRegistry& ops);

inline constexpr OpFamily kFusionFamilies[] = {
    DefineFusedOps,
    DefineLayerOps,
    DefineRowBlocksOps,
    DefineSumAlongAxisOps,
    DefineTransposedProductOps,
    DefineViewShapeOps,
};

}  // namespace shoal
