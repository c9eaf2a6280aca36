#include "io/checksum.h"

#include <isa-l/crc.h>

namespace shoal {
namespace {

// Polynomials over GF(2) modulo Castagnoli's, with the constant term in the top bit.
constexpr uint32_t kOne = 1U << 31;
constexpr uint32_t kModulus = 0x82f63b78;

uint32_t Multiply(uint32_t a, uint32_t b) {
  uint32_t product = 0;
  for (; a != 0; a <<= 1) {
    if ((a & kOne) != 0) product ^= b;
    b = (b >> 1) ^ ((b & 1) != 0 ? kModulus : 0);
  }
  return product;
}

}  // namespace

uint32_t Crc32c(std::string_view bytes, uint32_t before) {
  constexpr size_t kMostPerCall = size_t{1} << 30;  // The library counts in ints.
  uint32_t state = ~before;
  while (!bytes.empty()) {
    const std::string_view piece = bytes.substr(0, kMostPerCall);
    auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(piece.data()));
    state = crc32_iscsi(data, static_cast<int>(piece.size()), state);
    bytes.remove_prefix(piece.size());
  }
  return ~state;
}

uint32_t ConcatCrc32c(uint32_t first, uint32_t second, uint64_t second_size) {
  // Each byte that follows multiplies `first` by x^8.
  for (uint32_t power = kOne >> 8; second_size != 0 && first != 0; second_size >>= 1) {
    if ((second_size & 1) != 0) first = Multiply(first, power);
    power = Multiply(power, power);
  }
  return first ^ second;
}

}  // namespace shoal
