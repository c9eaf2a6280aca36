#pragma once

#include <cstddef>
#include <vector>

#include "base/buffer_pool.h"

namespace shoal {

// For containers that a client can make grow without bound. Their memory counts against the memory
// limit, so what allocates throws Error(kResourceExhausted).
template <typename T>
struct CountedAllocator {
  using value_type = T;

  CountedAllocator() = default;
  template <typename U>
  CountedAllocator(const CountedAllocator<U>& /*other*/) {}

  T* allocate(size_t count) {
    return static_cast<T*>(AllocateBufferOrThrow(count * sizeof(T), "a table of elements"));
  }
  void deallocate(T* block, size_t count) { FreeBuffer(block, count * sizeof(T)); }

  bool operator==(const CountedAllocator& /*other*/) const { return true; }
};

template <typename T>
using CountedVector = std::vector<T, CountedAllocator<T>>;

}  // namespace shoal
