#pragma once

#include "ops/family.h"

namespace shoal {

void DefineBiasOps(OpRegistry& ops);
void DefineConvOps(OpRegistry& ops);
void DefineL2LossOps(OpRegistry& ops);
void DefineNormalizationOps(OpRegistry& ops);
void DefinePoolOps(OpRegistry& ops);
void DefineSamplerOps(OpRegistry& ops);
void DefineSoftmaxOps(OpRegistry& ops);
void DefineTopKOps(OpRegistry& ops);

inline constexpr OpFamily kNnFamilies[] = {
    DefineBiasOps, DefineConvOps,    DefineL2LossOps,  DefineNormalizationOps,
    DefinePoolOps, DefineSamplerOps, DefineSoftmaxOps, DefineTopKOps,
};

}  // namespace shoal
