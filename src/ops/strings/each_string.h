#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "base/parallel_for.h"
#include "kernel/kernel.h"
#include "tensor/string_arena.h"

// What the ops that work on one string at a time share.

namespace shoal {

// For cost rules, which count for one string of each input; the executor multiplies by their
// length.
inline int64_t CostOfStrings(int64_t count, int64_t each) {
  return std::min<int64_t>(count, INT32_MAX) * std::min<int64_t>(each, INT32_MAX);
}

// How many of these strings make a grain of ParallelFor, for work `effort` times that of a hash.
inline int64_t GrainOfStrings(const Tensor& strings, int64_t effort = 1) {
  constexpr int64_t kShortStringsPerGrain = 4096;
  constexpr int64_t kBytesPerShortString = 16;
  if (strings.size() <= 1) return 1;
  const int64_t bytes = static_cast<int64_t>(StringArena::OutsideBytes(strings)) / strings.size();
  return std::max<int64_t>(1, kShortStringsPerGrain / effort / (1 + bytes / kBytesPerShortString));
}

// Makes output 0 from input 0, with function(text) for each element.
template <typename T, typename Function>
void MapStringsTo(KernelContext& context, int64_t effort, const Function& function) {
  const Tensor& input = context.input(0);
  const TensorString* texts = input.data<TensorString>();
  T* out = context.Allocate(0, input.shape()).mutable_data<T>();
  ParallelFor(input.size(), GrainOfStrings(input, effort), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) out[i] = function(texts[i].view());
  });
}

// The same for strings: edit(text) changes a copy, whose memory serves many elements.
template <typename Edit>
void EditStrings(KernelContext& context, int64_t effort, const Edit& edit) {
  const Tensor& input = context.input(0);
  Tensor& result = context.Allocate(0, input.shape());
  ParallelFor(input.size(), GrainOfStrings(input, effort), [&](int64_t begin, int64_t end) {
    StringWriter out(result);
    std::string text;
    for (int64_t i = begin; i < end; ++i) {
      edit(text.assign(input.data<TensorString>()[i].view()));
      out.Set(i, text);
    }
  });
}

// Makes the element at `index` out of piece(0) to piece(count - 1), with a separator between them.
template <typename Piece>
void WriteJoined(StringWriter& out, int64_t index, int64_t count, std::string_view separator,
                 const Piece& piece) {
  size_t size = 0;
  for (int64_t i = 0; i < count; ++i) size += (i > 0 ? separator.size() : 0) + piece(i).size();
  char* next = out.Resize(index, size);
  for (int64_t i = 0; i < count; ++i) {
    if (i > 0) next = std::ranges::copy(separator, next).out;
    next = std::ranges::copy(piece(i), next).out;
  }
}

// Writes pieces of the strings of `source`, which it keeps alive rather than copy the long ones.
class PieceWriter {
 public:
  PieceWriter(Tensor& target, const Tensor& source) : out_(target), source_(source) {}

  void Set(int64_t index, std::string_view piece) {
    if (piece.size() <= TensorString::kMaxInline || source_.IsBorrowed()) {
      return out_.Set(index, piece);
    }
    if (!std::exchange(is_retained_, true)) out_.Retain(source_);
    out_.View(index, piece);
  }

 private:
  StringWriter out_;
  const Tensor& source_;
  bool is_retained_ = false;
};

}  // namespace shoal
