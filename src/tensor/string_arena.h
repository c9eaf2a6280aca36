#pragma once

#include <atomic>
#include <span>
#include <string_view>
#include <vector>

#include "base/guarded.h"
#include "shoal/tensor.h"

namespace shoal {

// Keeps alive the bytes of the long strings in one buffer. They lie in the arena's own blocks,
// which count against the memory limit, or in records that it retains. An element never points
// anywhere else, so copying it to another tensor copies its bytes.
//
// Threads may write different elements at once. What allocates throws Error(kResourceExhausted).
class StringArena {
 public:
  // `tensor` must hold strings.
  static StringArena& Of(Tensor& tensor);
  static const StringArena& Of(const Tensor& tensor);
  // How many bytes of the strings of `tensor` lie outside its elements.
  static size_t OutsideBytes(const Tensor& tensor);

  explicit StringArena(std::span<TensorString> elements) : elements_(elements) {}
  ~StringArena();

  // Overwrites elements of this buffer with copies of others. On failure it changes none.
  void Copy(TensorString* to, const TensorString* from, int64_t count);
  // For elements that were empty, and have been overwritten bit for bit with those of a tensor that
  // is still alive: copies the bytes that they point at. On failure they are left empty.
  void Adopt(TensorString* elements, int64_t count);

  // Makes room, so that copies with this many outside bytes in all cannot fail.
  void Reserve(size_t bytes);
  // Frees the bytes of overwritten strings once they are most of what the buffer holds, if there is
  // memory to move the others to. No other thread may be using the buffer.
  void Compact();

  // The memory that the arena keeps alive.
  size_t held_bytes() const { return state_.Lock()->held; }

 private:
  friend class StringWriter;
  friend struct PackedStrings;

  // The start of a block, whose room follows it.
  struct Block {
    Block* previous;
    size_t bytes;
  };
  struct State {
    Block* last = nullptr;
    std::span<char> room;
    std::vector<Tensor> records;
    size_t held = 0;
  };

  static size_t CountOutside(std::span<const TensorString> elements);
  // Copies the outside bytes of `elements` to `room`, and points them there.
  static void Relocate(std::span<TensorString> elements, char* room);
  static std::span<char> AddBlock(State& state, size_t bytes);
  static void FreeBlocks(Block* last);

  char* Allocate(size_t bytes);
  void Retain(Tensor record);
  // `change` may have wrapped around below zero.
  void AddLive(size_t change) {
    if (change != 0) live_.fetch_add(change, std::memory_order_relaxed);
  }

  const std::span<TensorString> elements_;
  // The sum of the elements' outside bytes.
  std::atomic<size_t> live_ = 0;
  Guarded<State> state_;
};

// Writes the elements of an exclusive string tensor, by flat index, without checks. Each thread
// needs a writer of its own. Destroy it before the tensor is handed on.
class StringWriter {
 public:
  explicit StringWriter(Tensor& tensor)
      : arena_(StringArena::Of(tensor)), elements_(tensor.mutable_data<TensorString>()) {}
  StringWriter(const StringWriter&) = delete;
  StringWriter& operator=(const StringWriter&) = delete;
  ~StringWriter() { arena_.AddLive(change_); }

  void Set(int64_t index, std::string_view text) {
    if (text.size() <= TensorString::kMaxInline) {
      Vacated(index).SetInline(text.data(), text.size());
    } else {
      std::memcpy(Resize(index, text.size()), text.data(), text.size());
    }
  }
  // Gives the element `size` bytes, and returns them for filling in.
  char* Resize(int64_t index, size_t size);

  // Keeps `record` alive as long as the tensor's buffer, for View. It must not be borrowed.
  void Retain(Tensor record) { arena_.Retain(std::move(record)); }
  // Like Set, without the copy. `text` must lie in the elements or the strings of a retained
  // record.
  void View(int64_t index, std::string_view text) {
    if (text.size() <= TensorString::kMaxInline) return Set(index, text);
    Vacated(index).PointAt(text.data(), text.size());
    change_ += text.size();
  }

 private:
  TensorString& Vacated(int64_t index) {
    change_ -= elements_[index].outside();
    return elements_[index];
  }

  StringArena& arena_;
  TensorString* const elements_;
  // Room is taken from the arena in growing portions, so that most strings need no lock.
  std::span<char> room_;
  size_t taken_ = 0;
  size_t change_ = 0;
};

}  // namespace shoal
