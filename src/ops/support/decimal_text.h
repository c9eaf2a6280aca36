#pragma once

#include <array>
#include <charconv>
#include <concepts>
#include <string_view>

namespace shoal {

// An integer's decimal digits, on the stack.
class DecimalText {
 public:
  template <std::integral T>
  explicit DecimalText(T value)
      : size_(std::to_chars(digits_.begin(), digits_.end(), value).ptr - digits_.begin()) {}

  std::string_view view() const { return {digits_.data(), size_}; }

 private:
  std::array<char, 20> digits_;
  size_t size_;
};

}  // namespace shoal
