#pragma once

#include "ops/family.h"

namespace shoal {

void DefineBranchOps(OpRegistry& ops);
void DefineCallbackOps(OpRegistry& ops);
void DefineFunctionOps(OpRegistry& ops);
void DefineListOps(OpRegistry& ops);
void DefineOptionalOps(OpRegistry& ops);
void DefineStackOps(OpRegistry& ops);
void DefineTensorArrayOps(OpRegistry& ops);

inline constexpr OpFamily kFlowFamilies[] = {
    DefineBranchOps,   DefineCallbackOps, DefineFunctionOps,    DefineListOps,
    DefineOptionalOps, DefineStackOps,    DefineTensorArrayOps,
};

}  // namespace shoal
