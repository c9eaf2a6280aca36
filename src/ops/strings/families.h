#pragma once

#include "ops/family.h"

namespace shoal {

void DefineLoggingOps(OpRegistry& ops);
void DefineStringOps(OpRegistry& ops);

inline constexpr OpFamily kStringsFamilies[] = {
    DefineLoggingOps,
    DefineStringOps,
};

}  // namespace shoal
