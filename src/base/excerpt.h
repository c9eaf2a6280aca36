#pragma once

#include <string>
#include <string_view>

#include "base/printable.h"
#include "base/str_cat.h"

namespace shoal {

// The start of a user's string, in quotes, for an error message.
inline std::string Excerpt(std::string_view text) {
  constexpr size_t kMaxBytes = 100;
  return StrCat('\'', Printable(text.substr(0, kMaxBytes)), text.size() > kMaxBytes ? "...'" : "'");
}

}  // namespace shoal
