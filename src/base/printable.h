#pragma once

#include <string>
#include <string_view>

namespace shoal {

// Gives `message` as text that a terminal does not act on: control characters, the marks that
// reorder text and bytes that are not UTF-8 are spelt as escapes, such as \x1b. A line break stays
// only if an indent follows it, so that a name cannot pose as another line of a log.
std::string Printable(std::string_view message);

}  // namespace shoal
