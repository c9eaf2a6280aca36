#pragma once

#include "base/buffer_pool.h"
#include "shoal/tensor.h"

namespace shoal {

// A buffer that is not borrowed. A private one stands in front of its elements, in the same block.
struct OwnedBuffer : detail::Buffer {
  void* elements() { return reinterpret_cast<char*>(this) + kBufferAlignment; }

  size_t bytes = 0;
};
static_assert(sizeof(OwnedBuffer) <= kBufferAlignment);

}  // namespace shoal
