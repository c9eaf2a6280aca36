#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "shoal/tensor.h"

// A string tensor in a data file: every length as a varint, a checksum of the lengths, and then
// every string. The checksums cover the lengths as fixed-width integers.
namespace shoal {

struct StringHeader {
  // All that comes before the strings themselves.
  std::string bytes;
  // The tensor's CRC-32C so far.
  uint32_t crc = 0;
};

StringHeader EncodeStringHeader(std::span<const TensorString> strings);

// Fills `strings`, and returns the tensor's CRC-32C. Empty if `bytes` are malformed.
std::optional<uint32_t> DecodeStrings(std::string_view bytes, Tensor& strings);

}  // namespace shoal
