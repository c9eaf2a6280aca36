#pragma once

#include "ops/family.h"

namespace shoal {

void DefineAccumulatorOps(OpRegistry& ops);
void DefineClaimOps(OpRegistry& ops);
void DefineOptimizerOps(OpRegistry& ops);
void DefineQueueOps(OpRegistry& ops);
void DefineScatterOps(OpRegistry& ops);
void DefineVariableOps(OpRegistry& ops);

inline constexpr OpFamily kStateFamilies[] = {
    DefineAccumulatorOps, DefineClaimOps,   DefineOptimizerOps,
    DefineQueueOps,       DefineScatterOps, DefineVariableOps,
};

}  // namespace shoal
