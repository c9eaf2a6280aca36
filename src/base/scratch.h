#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/buffer_pool.h"

namespace shoal {

// For what a kernel needs while it runs, in proportion to its inputs. Large blocks are like those
// of tensors: they are reused from step to step, and count against the memory limit, so what
// allocates may throw Error(kResourceExhausted). Small ones are never refused.
template <typename T>
struct ScratchAllocator {
  using value_type = T;

  ScratchAllocator() = default;
  template <typename U>
  ScratchAllocator(const ScratchAllocator<U>& /*other*/) {}

  T* allocate(size_t count) {
    if (count * sizeof(T) < kSmallestPooledBytes) return std::allocator<T>().allocate(count);
    return static_cast<T*>(AllocateBufferOrThrow(count * sizeof(T), "a kernel's scratch space"));
  }
  void deallocate(T* block, size_t count) {
    if (count * sizeof(T) < kSmallestPooledBytes)
      return std::allocator<T>().deallocate(block, count);
    FreeBuffer(block, count * sizeof(T));
  }

  bool operator==(const ScratchAllocator& /*other*/) const { return true; }
};

template <typename T>
using ScratchVector = std::vector<T, ScratchAllocator<T>>;
// Positions, rows or keys.
using IndexList = ScratchVector<int64_t>;

}  // namespace shoal
