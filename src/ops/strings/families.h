#pragma once

#include "ops/family.h"

namespace shoal {

void DefineCrossOps(OpRegistry& ops);
void DefineHashOps(OpRegistry& ops);
void DefineJoinOps(OpRegistry& ops);
void DefineLoggingOps(OpRegistry& ops);
void DefineNumberOps(OpRegistry& ops);
void DefineRegexOps(OpRegistry& ops);
void DefineSplitOps(OpRegistry& ops);
void DefineTextOps(OpRegistry& ops);

inline constexpr OpFamily kStringsFamilies[] = {
    DefineCrossOps,  DefineHashOps,  DefineJoinOps,  DefineLoggingOps,
    DefineNumberOps, DefineRegexOps, DefineSplitOps, DefineTextOps,
};

}  // namespace shoal
