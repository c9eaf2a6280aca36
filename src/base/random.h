#pragma once

#include <cstdint>

namespace shoal {

// From the system's entropy, and never 0.
uint64_t RandomId();

}  // namespace shoal
