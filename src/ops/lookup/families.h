#pragma once

#include "ops/family.h"

namespace shoal {

void DefineLookupTableOps(OpRegistry& ops);
void DefineVocabularyOps(OpRegistry& ops);

inline constexpr OpFamily kLookupFamilies[] = {
    DefineLookupTableOps,
    DefineVocabularyOps,
};

}  // namespace shoal
