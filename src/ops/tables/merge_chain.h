#pragma once

#include <string>

#include "shoal/status.h"

namespace shoal {

// Writes the state that the checkpoint or delta `source` stands for as a full checkpoint, in the
// same shards and slices. It holds one of those in memory at a time.
Status WriteMergedChain(const std::string& source, const std::string& prefix);

}  // namespace shoal
