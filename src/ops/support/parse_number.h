#pragma once

#include <fast_float/fast_float.h>

#include <charconv>
#include <concepts>
#include <limits>
#include <string_view>

// Text as a number, as TensorFlow reads it in StringToNumber, CSV fields and vocabulary files.

namespace shoal {

inline bool IsAsciiSpace(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

inline std::string_view StripAsciiSpace(std::string_view text) {
  while (!text.empty() && IsAsciiSpace(text.front())) text.remove_prefix(1);
  while (!text.empty() && IsAsciiSpace(text.back())) text.remove_suffix(1);
  return text;
}

namespace detail {

template <std::integral T>
bool ParseBareNumber(std::string_view text, T& value) {
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  return error == std::errc() && stop == end;
}

template <std::floating_point T>
bool ParseBareNumber(std::string_view text, T& value) {
  const char* const end = text.data() + text.size();
  const auto [stop, error] = fast_float::from_chars(text.data(), end, value);
  // The library also reads "nan(...)".
  return error != std::errc::invalid_argument && stop == end && text.back() != ')';
}

template <std::floating_point T>
bool ParseWholeHexadecimal(std::string_view text, T& value) {
  const bool is_negative = text.starts_with('-');
  text.remove_prefix(is_negative ? 1 : 0);
  if (!text.starts_with("0x") && !text.starts_with("0X")) return false;
  text.remove_prefix(2);
  if (text.empty() || text.find_first_not_of("0123456789abcdefABCDEF") != text.npos) return false;
  value = std::numeric_limits<T>::infinity();  // It stays if the digits are too many.
  std::from_chars(text.data(), text.data() + text.size(), value, std::chars_format::hex);
  if (is_negative) value = -value;
  return true;
}

template <typename T>
[[gnu::noinline]] bool ParseUnusualNumber(std::string_view text, T& value) {
  if (text.empty()) return false;
  text = StripAsciiSpace(text);
  if constexpr (std::integral<T>) {
    return ParseBareNumber(text, value);
  } else {
    value = 0;
    if (text.empty()) return true;
    if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
    return ParseBareNumber(text, value) || ParseWholeHexadecimal(text, value);
  }
}

}  // namespace detail

// Whether all of `text`, but for white space around it, is a T. If not, `value` is unspecified.
//
// An integer is decimal, has no '+' and must fit. A float may have a '+', be "inf" or "nan" in any
// case, or be a whole number such as 0x1A; one too large is infinite, and white space alone is 0.
template <typename T>
bool ParseNumber(std::string_view text, T& value) {
  return detail::ParseBareNumber(text, value) || detail::ParseUnusualNumber(text, value);
}

}  // namespace shoal
