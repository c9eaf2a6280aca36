#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "shoal/tensor.h"

namespace shoal {

// A double-ended queue of tensors that, unlike std::deque, allocates only to reach a new size.
class TensorRing {
 public:
  size_t size() const { return size_; }
  Tensor& operator[](size_t index) { return slots_[(first_ + index) & (slots_.size() - 1)]; }

  void PushBack(Tensor tensor) {
    GrowIfFull();
    (*this)[size_++] = std::move(tensor);
  }
  void PushFront(Tensor tensor) {
    GrowIfFull();
    --first_;
    ++size_;
    (*this)[0] = std::move(tensor);
  }
  Tensor PopBack() { return std::move((*this)[--size_]); }
  Tensor PopFront() {
    Tensor front = std::move((*this)[0]);
    ++first_;
    --size_;
    return front;
  }

 private:
  void GrowIfFull() {
    if (size_ < slots_.size()) return;
    std::vector<Tensor> larger(std::max<size_t>(4, 2 * size_));
    for (size_t i = 0; i < size_; ++i) larger[i] = std::move((*this)[i]);
    slots_ = std::move(larger);
    first_ = 0;
  }

  // Their number is a power of two, so `first_` may wrap around.
  std::vector<Tensor> slots_;
  size_t first_ = 0;
  size_t size_ = 0;
};

}  // namespace shoal
