#pragma once

#include <cstdint>

namespace shoal::simd {

// An instruction set that the loops are compiled for. A CPU that has one has those before it. On
// Arm the baseline is NEON, and there is no other.
enum class Target : uint8_t { kBaseline, kAvx2, kAvx512 };

// The widest that this CPU has.
Target BestTarget();

}  // namespace shoal::simd
