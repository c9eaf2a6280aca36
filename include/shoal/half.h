#pragma once

#include <bit>
#include <cstdint>

namespace shoal {

// IEEE binary16. It only stores: arithmetic happens in float, and converting back rounds to the
// nearest even.
struct Float16 {
  Float16() = default;
  explicit Float16(float value);
  operator float() const;

  uint16_t bits;
};

// The upper half of a float, under the same rules as Float16.
struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const bool is_nan = (wide & 0x7fffffffU) > 0x7f800000U;
    const uint32_t rounded = is_nan ? wide | 0x00400000U : wide + 0x7fffU + ((wide >> 16) & 1U);
    bits = static_cast<uint16_t>(rounded >> 16);
  }
  operator float() const { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }

  uint16_t bits;
};

}  // namespace shoal
