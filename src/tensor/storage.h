#pragma once

#include <memory>

#include "shoal/tensor.h"
#include "tensor/owned_buffer.h"

namespace shoal {

class SharedBlock;

// `tensor`, fit to be held after the call or the kernel run that was given it: in a variable, a
// queue, a cache or a result. A borrowed tensor is copied, and so is one that would pin more than
// twice the memory that it needs. Throws Error(kResourceExhausted).
Tensor KeepInput(Tensor tensor);

// The engine's view of the memory behind a tensor.
class TensorStorage {
 public:
  // Null if the tensor is borrowed, or holds its elements itself.
  static OwnedBuffer* Owned(const Tensor& tensor) {
    return tensor.IsBorrowed() ? nullptr : static_cast<OwnedBuffer*>(tensor.buffer_);
  }
  // The memory that the tensor keeps alive, of which it may view only a part; 0 unless it is Owned.
  static size_t HeldBytes(const Tensor& tensor);

  // A read-only uint8 vector of bytes that `owner` keeps. Unlike a borrowed tensor, it may be held
  // for any length of time.
  static Tensor ShareBytes(const void* data, size_t size, std::shared_ptr<const void> owner);

  // Marks the buffer of an exclusive tensor as one that is copied, never lent, to another task.
  static void ForbidLending(Tensor& tensor) {
    if (OwnedBuffer* buffer = Owned(tensor)) buffer->lendable = false;
  }
  static bool IsLendable(const Tensor& tensor) {
    const OwnedBuffer* buffer = Owned(tensor);
    return buffer == nullptr || buffer->lendable;
  }

  // A link notes that it had to copy `tensor` into shared memory.
  static void NoteCopyForPeer(const Tensor& tensor);
  // Whether that keeps happening to this buffer, so that a variable had better live there.
  static bool IsWorthSharing(const Tensor& tensor) {
    const OwnedBuffer* buffer = Owned(tensor);
    return buffer != nullptr && buffer->lendable &&
           buffer->copies_for_peers.load(std::memory_order_relaxed) >= 2;
  }
  // Gives `tensor` a copy of its elements in a SharedBlock. It is then never exclusive. False, with
  // the same buffer as before, if there is no block to be had.
  static bool MoveToSharedBlock(Tensor& tensor);
  // The block that holds the elements, or null.
  static const std::shared_ptr<SharedBlock>& BlockOf(const Tensor& tensor);
  // Like IsExclusive, but also true of a shared block that nobody else is reading.
  static bool MayBeWritten(const Tensor& tensor);
};

}  // namespace shoal
