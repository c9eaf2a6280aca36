#include "base/printable.h"

#include <absl/strings/escaping.h>

#include <cstddef>
#include <cstdint>

namespace shoal {
namespace {

bool IsControl(uint32_t code) {
  return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

// The length of the character that `text` starts with, or 0 if it is a control or is not UTF-8.
size_t PrintableLength(std::string_view text) {
  static constexpr uint32_t kSmallestOfLength[] = {0, 0, 0x80, 0x800, 0x10000};
  const auto first = static_cast<uint8_t>(text[0]);
  if (first < 0x80) return IsControl(first) ? 0 : 1;
  const size_t length = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
  if (first < 0xc0 || first > 0xf4 || text.size() < length) return 0;
  uint32_t code = first & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  return code < kSmallestOfLength[length] || IsControl(code) ? 0 : length;
}

}  // namespace

std::string Printable(std::string_view message) {
  std::string text;
  while (!message.empty()) {
    const size_t length = message.starts_with("\n  ") ? 1 : PrintableLength(message);
    if (length == 0) {
      text += absl::CHexEscape(std::string(1, message[0]));
      message.remove_prefix(1);
    } else {
      text += message.substr(0, length);
      message.remove_prefix(length);
    }
  }
  return text;
}

}  // namespace shoal
