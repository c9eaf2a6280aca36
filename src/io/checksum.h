#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

namespace shoal {

// The CRC-32C of `bytes`, following bytes whose CRC-32C is `before`.
uint32_t Crc32c(std::string_view bytes, uint32_t before = 0);

// The CRC-32C of two runs of bytes, one after the other, from that of each.
uint32_t ConcatCrc32c(uint32_t first, uint32_t second, uint64_t second_size);

// The form in which files hold a checksum.
constexpr uint32_t MaskCrc(uint32_t crc) { return std::rotr(crc, 15) + 0xa282ead8U; }

}  // namespace shoal
