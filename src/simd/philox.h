#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/random.h"

namespace shoal::simd {

// The Philox4x32-10 generator, keyed and counted as TensorFlow's seeded ops are. It is a stream of
// blocks of four words, any of which can be computed without those before it.
class Philox {
 public:
  using Block = std::array<uint32_t, 4>;

  // From the attrs `seed` and `seed2`. If both are 0, the stream is chosen at random.
  Philox(int64_t seed, int64_t seed2) : key_(seed), high_(seed2) {
    if (seed == 0 && seed2 == 0) {
      key_ = RandomId();
      high_ = RandomId();
    }
  }

  // With a 128-bit counter. Zeros are taken as they are.
  Philox(uint64_t key, uint64_t low, uint64_t high) : key_(key), low_(low), high_(high) {}

  // The stream that starts `blocks` further on.
  Philox Skip(uint64_t blocks) const {
    Philox later = *this;
    later.low_ += blocks;
    if (later.low_ < blocks) ++later.high_;
    return later;
  }

  // The first block.
  Block Peek() const {
    Block c = {Low(low_), High(low_), Low(high_), High(high_)};
    uint32_t k0 = Low(key_);
    uint32_t k1 = High(key_);
#pragma GCC unroll 10
    for (int round = 0; round < 10; ++round) {
      const uint64_t a = uint64_t{0xD2511F53} * c[0];
      const uint64_t b = uint64_t{0xCD9E8D57} * c[2];
      c = {High(b) ^ c[1] ^ k0, Low(b), High(a) ^ c[3] ^ k1, Low(a)};
      k0 += 0x9E3779B9;
      k1 += 0xBB67AE85;
    }
    return c;
  }

 private:
  static uint32_t Low(uint64_t value) { return static_cast<uint32_t>(value); }
  static uint32_t High(uint64_t value) { return static_cast<uint32_t>(value >> 32); }

  uint64_t key_;
  uint64_t low_ = 0;
  uint64_t high_;
};

// Hands out a Philox stream one word at a time. Not thread-safe.
class PhiloxWords {
 public:
  explicit PhiloxWords(Philox stream) : stream_(stream) {}

  uint32_t Next() {
    if (used_ == block_.size()) {
      block_ = stream_.Peek();
      stream_ = stream_.Skip(1);
      used_ = 0;
    }
    return block_[used_++];
  }

 private:
  Philox stream_;
  Philox::Block block_ = {};
  size_t used_ = block_.size();
};

}  // namespace shoal::simd
