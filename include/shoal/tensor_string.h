#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace shoal {

// An element of a string tensor. Up to 15 bytes lie in the element itself; a longer string lies in
// memory that the tensor's buffer keeps alive. So an element cannot be copied, and a view of it is
// good only while the tensor lives unchanged. Tensor::SetString writes one.
class TensorString {
 public:
  static constexpr size_t kMaxInline = 15;

  TensorString() = default;

  size_t size() const { return is_inline() ? tail_ >> kTagShift : tail_ & kSizeMask; }
  bool empty() const { return tail_ == 0; }
  // The bytes are not followed by a NUL.
  const char* data() const {
    return is_inline() ? reinterpret_cast<const char*>(this) : std::bit_cast<const char*>(head_);
  }
  std::string_view view() const { return {data(), size()}; }
  operator std::string_view() const { return view(); }
  std::string str() const { return std::string(view()); }

  bool operator==(const TensorString& other) const {
    return tail_ == other.tail_ && (is_inline() ? head_ == other.head_ : view() == other.view());
  }
  bool operator==(std::string_view text) const { return view() == text; }

 private:
  friend class StringArena;
  friend class StringWriter;
  friend struct PackedStrings;

  // The last byte is an inline string's size, with zeros between the string and it. Otherwise it is
  // all ones, `head_` is the address, and the rest of `tail_` is the size.
  static constexpr int kTagShift = 56;
  static constexpr uint64_t kSizeMask = (uint64_t{1} << kTagShift) - 1;
  static_assert(std::endian::native == std::endian::little);

  TensorString(const TensorString&) = default;
  TensorString& operator=(const TensorString&) = default;

  bool is_inline() const { return static_cast<int64_t>(tail_) >= 0; }
  // How many bytes lie outside the element.
  size_t outside() const { return is_inline() ? 0 : tail_ & kSizeMask; }
  void PointAt(const char* bytes, size_t size) {
    head_ = std::bit_cast<uint64_t>(bytes);
    tail_ = size | ~kSizeMask;
  }
  // Two overlapping loads take the place of a call to memcpy.
  void SetInline(const char* bytes, size_t size) {
    uint64_t head = 0;
    uint64_t tail = 0;
    if (size >= 8) {
      std::memcpy(&head, bytes, 8);
      std::memcpy(&tail, bytes + size - 8, 8);
      tail = (tail >> 8) >> (8 * (kMaxInline - size));
    } else if (size >= 4) {
      uint32_t first = 0;
      uint32_t last = 0;
      std::memcpy(&first, bytes, 4);
      std::memcpy(&last, bytes + size - 4, 4);
      head = first | uint64_t{last} << (8 * (size - 4));
    } else {
      for (size_t i = 0; i < size; ++i) head |= uint64_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
    }
    head_ = head;
    tail_ = tail | uint64_t{size} << kTagShift;
  }

  uint64_t head_ = 0;
  uint64_t tail_ = 0;
};

}  // namespace shoal
