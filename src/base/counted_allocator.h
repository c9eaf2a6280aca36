#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "base/buffer_pool.h"

namespace shoal {

// For containers that a client can make grow without bound. Their memory counts against the memory
// limit, so what allocates throws Error(kResourceExhausted). Blocks of less than `kLeastBytes` do
// not.
template <typename T, size_t kLeastBytes = 0>
struct CountedAllocator {
  using value_type = T;
  template <typename U>
  struct rebind {  // NOLINT(readability-identifier-naming): the standard library names it.
    using other = CountedAllocator<U, kLeastBytes>;
  };

  CountedAllocator() = default;
  template <typename U>
  CountedAllocator(const CountedAllocator<U, kLeastBytes>& /*other*/) {}

  T* allocate(size_t count) {
    if (count * sizeof(T) < kLeastBytes) return std::allocator<T>().allocate(count);
    return static_cast<T*>(AllocateBufferOrThrow(count * sizeof(T), "a table of elements"));
  }
  void deallocate(T* block, size_t count) {
    if (count * sizeof(T) < kLeastBytes) return std::allocator<T>().deallocate(block, count);
    FreeBuffer(block, count * sizeof(T));
  }

  bool operator==(const CountedAllocator& /*other*/) const { return true; }
};

template <typename T>
using CountedVector = std::vector<T, CountedAllocator<T>>;

}  // namespace shoal
