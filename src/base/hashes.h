#pragma once

#include <farmhash.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

// The hashes whose values are TensorFlow's. They pick the rows of embedding tables, so checkpoints
// depend on every bit of them.

namespace shoal {
namespace detail {

inline constexpr uint64_t kMurmurMultiplier = 0xC6A4A7935BD1E995;

inline uint64_t ShiftMix(uint64_t x) { return x ^ (x >> 47); }

// Folds one word into the state of MurmurHash64A.
inline uint64_t MurmurStep(uint64_t state, uint64_t word) {
  return (state ^ ShiftMix(word * kMurmurMultiplier) * kMurmurMultiplier) * kMurmurMultiplier;
}

inline uint64_t MurmurFinish(uint64_t state) {
  return ShiftMix(ShiftMix(state) * kMurmurMultiplier);
}

inline uint64_t TakeWord(std::string_view& bytes) {
  static_assert(std::endian::native == std::endian::little);
  uint64_t word = 0;
  std::memcpy(&word, bytes.data(), sizeof(word));
  bytes.remove_prefix(sizeof(word));
  return word;
}

inline uint64_t PartialWord(std::string_view bytes) {
  uint64_t word = 0;
  for (size_t i = 0; i < bytes.size(); ++i)
    word |= uint64_t{static_cast<uint8_t>(bytes[i])} << 8 * i;
  return word;
}

}  // namespace detail

// FarmHash's fingerprint.
inline uint64_t Fingerprint64(std::string_view bytes) {
  return util::Fingerprint64(bytes.data(), bytes.size());
}

// The fingerprint of a sequence, from that of its start and that of its next member.
inline uint64_t FingerprintCat64(uint64_t start, uint64_t next) {
  return detail::MurmurFinish(detail::MurmurStep(start ^ detail::kMurmurMultiplier, next));
}

// MurmurHash64A, with the seed of StringToHashBucket.
inline uint64_t MurmurHash64(std::string_view bytes) {
  uint64_t state = 0xDECAFCAFFE ^ bytes.size() * detail::kMurmurMultiplier;
  while (bytes.size() >= 8) state = detail::MurmurStep(state, detail::TakeWord(bytes));
  if (!bytes.empty()) state = (state ^ detail::PartialWord(bytes)) * detail::kMurmurMultiplier;
  return detail::MurmurFinish(state);
}

using SipKey = std::array<uint64_t, 2>;

// SipHash-2-4.
inline uint64_t SipHash64(const SipKey& key, std::string_view bytes) {
  uint64_t a = key[0] ^ 0x736F6D6570736575;
  uint64_t b = key[1] ^ 0x646F72616E646F6D;
  uint64_t c = key[0] ^ 0x6C7967656E657261;
  uint64_t d = key[1] ^ 0x7465646279746573;
  const auto mix = [&](int rounds) {
    for (int i = 0; i < rounds; ++i) {
      a += b;
      c += d;
      b = std::rotl(b, 13) ^ a;
      d = std::rotl(d, 16) ^ c;
      a = std::rotl(a, 32) + d;
      c += b;
      b = std::rotl(b, 17) ^ c;
      d = std::rotl(d, 21) ^ a;
      c = std::rotl(c, 32);
    }
  };
  const auto absorb = [&](uint64_t word) {
    d ^= word;
    mix(2);
    a ^= word;
  };
  const uint64_t size = bytes.size();
  while (bytes.size() >= 8) absorb(detail::TakeWord(bytes));
  absorb(detail::PartialWord(bytes) | size << 56);
  c ^= 0xFF;
  mix(4);
  return a ^ b ^ c ^ d;
}

// A hash modulo a number of buckets, without a division for each.
class HashBuckets {
 public:
  // With no more than 0 buckets, there are 2^63 - 1.
  explicit HashBuckets(int64_t count)
      : count_(count > 0 ? count : INT64_MAX), reciprocal_(UINT64_MAX / count_) {}

  int64_t operator()(uint64_t hash) const {
    // The estimated quotient is right, or one too small.
    const auto quotient = static_cast<uint64_t>(__uint128_t{hash} * reciprocal_ >> 64);
    const uint64_t rest = hash - quotient * count_;
    return static_cast<int64_t>(rest >= count_ ? rest - count_ : rest);
  }

 private:
  uint64_t count_;
  uint64_t reciprocal_;
};

}  // namespace shoal
