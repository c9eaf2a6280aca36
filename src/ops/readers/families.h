#pragma once

#include "ops/family.h"

namespace shoal {

void DefineReaderOps(OpRegistry& ops);

inline constexpr OpFamily kReadersFamilies[] = {
    DefineReaderOps,
};

}  // namespace shoal
