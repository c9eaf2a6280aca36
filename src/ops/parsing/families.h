#pragma once

#include "ops/family.h"

namespace shoal {

void DefineCsvOps(OpRegistry& ops);
void DefineDecodeOps(OpRegistry& ops);
void DefineExampleOps(OpRegistry& ops);

inline constexpr OpFamily kParsingFamilies[] = {
    DefineCsvOps,
    DefineDecodeOps,
    DefineExampleOps,
};

}  // namespace shoal
