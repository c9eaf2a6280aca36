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

// All that comes before the strings themselves.
struct StringHeader {
  // Takes in the lengths of the tensor's next strings.
  void Add(std::span<const TensorString> strings);
  // Call it once, after the last.
  void Finish();

  std::string bytes;
  // The tensor's CRC-32C so far.
  uint32_t crc = 0;
};

// Fills `strings`, and returns the tensor's CRC-32C. Empty if `bytes` are malformed.
std::optional<uint32_t> DecodeStrings(std::string_view bytes, Tensor& strings);

}  // namespace shoal
