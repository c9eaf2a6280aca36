#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace shoal {

void AppendNumber(std::string& out, int64_t value);
void AppendNumber(std::string& out, uint64_t value);
void AppendNumber(std::string& out, double value);

// Appends text, a number, or anything that has a ToString overload.
template <typename T>
void AppendPiece(std::string& out, const T& piece) {
  if constexpr (std::is_convertible_v<const T&, std::string_view> || std::is_same_v<T, char>) {
    out += piece;
  } else if constexpr (std::is_same_v<T, bool>) {
    out += piece ? "true" : "false";
  } else if constexpr (std::is_floating_point_v<T>) {
    AppendNumber(out, static_cast<double>(piece));
  } else if constexpr (std::is_integral_v<T>) {
    using Wide = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
    AppendNumber(out, static_cast<Wide>(piece));
  } else {
    out += ToString(piece);
  }
}

template <typename... Pieces>
std::string StrCat(const Pieces&... pieces) {
  std::string out;
  (AppendPiece(out, pieces), ...);
  return out;
}

template <typename Range>
std::string StrJoin(const Range& pieces, std::string_view separator = ", ") {
  std::string out;
  std::string_view before;
  for (const auto& piece : pieces) {
    out += before;
    AppendPiece(out, piece);
    before = separator;
  }
  return out;
}

}  // namespace shoal
