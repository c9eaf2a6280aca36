#pragma once

#include <cstdint>
#include <memory>

#include "state/growing/shared_contents.h"

// Takes keys out of a growing table a few at a time, while steps go on, and gives their memory
// back. No lock may be held in calling these.
namespace shoal {

// Evicts what the table's spec calls stale, and then whatever its cap has no room for. Returns how
// many rows that was.
int64_t Evict(SharedContents& table);

// For a table that holds `growing_bytes` after an update. If that is above its cap, this starts an
// eviction in the background. If it is a quarter above, the caller waits for one.
void KeepWithinCap(const std::shared_ptr<SharedContents>& table, size_t growing_bytes);

}  // namespace shoal
