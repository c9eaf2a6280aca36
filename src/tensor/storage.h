#pragma once

#include "shoal/tensor.h"

namespace shoal {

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
};

}  // namespace shoal
