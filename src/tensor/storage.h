#pragma once

#include <memory>

#include "shoal/tensor.h"

namespace shoal {

class SharedBlock;

// The engine's view of the memory behind a tensor.
class TensorStorage {
 public:
  // `tensor`, fit to outlive its step in a variable, a queue or a result: a borrowed tensor is
  // copied, and so is a small view that would pin a large buffer.
  static Tensor Keep(Tensor tensor);

  // Marks the buffer of an exclusive tensor as one that is copied, never lent, to another task.
  static void ForbidLending(Tensor& tensor) {
    if (tensor.buffer_ != nullptr) tensor.buffer_->lendable = false;
  }
  static bool IsLendable(const Tensor& tensor) {
    return tensor.buffer_ == nullptr || tensor.buffer_->lendable;
  }

  // A link notes that it had to copy `tensor` into shared memory.
  static void NoteCopyForPeer(const Tensor& tensor);
  // Whether that keeps happening to this buffer, so that a variable had better live there.
  static bool IsWorthSharing(const Tensor& tensor) {
    return tensor.buffer_ != nullptr && tensor.buffer_->lendable &&
           tensor.buffer_->copies_for_peers.load(std::memory_order_relaxed) >= 2;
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
