#pragma once

#include <atomic>
#include <bit>
#include <cstdint>

#include "kernel/op_registry.h"
#include "simd/philox.h"

namespace shoal {

// A random node's stream, of which each run takes a stretch of its own.
class RandomStream {
 public:
  explicit RandomStream(const Attrs& attrs)
      : start_(attrs["seed"].AsInt(), attrs["seed2"].AsInt()) {}

  simd::Philox TakeBlocks(uint64_t count) {
    return start_.Skip(taken_.fetch_add(count, std::memory_order_relaxed));
  }
  simd::PhiloxWords TakeWords(uint64_t count) {
    return simd::PhiloxWords(TakeBlocks((count + 3) / 4));
  }

 private:
  const simd::Philox start_;
  std::atomic<uint64_t> taken_ = 0;
};

template <Status (*kDraw)(KernelContext&, RandomStream&)>
class RandomKernel final : public Kernel {
 public:
  explicit RandomKernel(const KernelNode& node) : stream_(node.attrs) {}
  Status Compute(KernelContext& context) override { return kDraw(context, stream_); }

 private:
  RandomStream stream_;
};

inline OpBuilder Seeded(OpBuilder op) { return op.Attr("seed", 0).Attr("seed2", 0); }

// A number in [1, 2) whose mantissa is random, less 1.
inline double UnitDouble(uint32_t high, uint32_t low) {
  return std::bit_cast<double>(uint64_t{0x3ff00000 | (high & 0xfffff)} << 32 | low) - 1;
}

}  // namespace shoal
