#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "base/memory_limit.h"
#include "shoal/tensor.h"

namespace shoal {

// A double-ended queue of tensors that, unlike std::deque, allocates only to reach a new size. Its
// slots count against the memory limit.
class TensorRing {
 public:
  size_t size() const { return size_; }
  Tensor& operator[](size_t index) { return slots_[(first_ + index) & (slots_.size() - 1)]; }

  // Makes room for `count` more, or fails with kResourceExhausted.
  Status Reserve(size_t count) try {
    if (size_ + count <= slots_.size()) return OkStatus();
    MemoryCharge charge;
    SHOAL_RETURN_IF_ERROR(charge.Add(BytesFor(size_ + count), "the elements of a queue"));
    MoveTo(std::move(charge));
    return OkStatus();
  } catch (const std::bad_alloc&) {
    return CurrentExceptionStatus();
  }
  // Gives back most slots of a large ring that has been drained.
  void Trim() try {
    if (slots_.size() > kKeptSlots && size_ < slots_.size() / 8) {
      MoveWhateverTheLimit(std::max(2 * size_, kKeptSlots));
    }
  } catch (const std::bad_alloc&) {
    // The ring stays as it is.
  }

  // There must be room.
  void PushBack(Tensor tensor) { (*this)[size_++] = std::move(tensor); }
  // For what was taken and must not be lost, so it may pass the memory limit.
  void PushFront(Tensor tensor) {
    if (size_ == slots_.size()) MoveWhateverTheLimit(size_ + 1);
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
  static constexpr size_t kKeptSlots = 4096;

  static size_t BytesFor(size_t count) {
    return std::bit_ceil(std::max<size_t>(4, count)) * sizeof(Tensor);
  }

  void MoveWhateverTheLimit(size_t count) {
    MemoryCharge charge;
    charge.AddUnchecked(BytesFor(count));
    MoveTo(std::move(charge));
  }
  // Moves the tensors to as many new slots as `charge` pays for.
  void MoveTo(MemoryCharge charge) {
    std::vector<Tensor> slots(charge.bytes() / sizeof(Tensor));
    for (size_t i = 0; i < size_; ++i) slots[i] = std::move((*this)[i]);
    slots_ = std::move(slots);
    charge_ = std::move(charge);
    first_ = 0;
  }

  // Their number is a power of two, so `first_` may wrap around.
  std::vector<Tensor> slots_;
  MemoryCharge charge_;
  size_t first_ = 0;
  size_t size_ = 0;
};

}  // namespace shoal
