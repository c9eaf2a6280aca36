#pragma once

#include <atomic>

#include "base/buffer_pool.h"
#include "shoal/tensor.h"

namespace shoal {

// A buffer that is not borrowed. A private one stands in front of its elements, in the same block.
struct OwnedBuffer : detail::Buffer {
  void* elements() { return reinterpret_cast<char*>(this) + kBufferAlignment; }
  // What follows the elements: for strings, their StringArena.
  void* trailer() { return static_cast<char*>(elements()) + bytes; }

  // The size of the elements.
  size_t bytes = 0;
  // TensorStorage says what these two mean.
  bool lendable = true;
  std::atomic<uint8_t> copies_for_peers = 0;
};
static_assert(sizeof(OwnedBuffer) <= kBufferAlignment);

}  // namespace shoal
