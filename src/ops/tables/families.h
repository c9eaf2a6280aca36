#pragma once

#include "ops/family.h"

namespace shoal {

void DefineDeltaOps(OpRegistry& ops);
void DefineGrowingTableOps(OpRegistry& ops);
void DefineTableFileOps(OpRegistry& ops);

inline constexpr OpFamily kTablesFamilies[] = {
    DefineDeltaOps,
    DefineGrowingTableOps,
    DefineTableFileOps,
};

}  // namespace shoal
