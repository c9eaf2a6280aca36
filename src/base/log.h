#pragma once

#include <string_view>

#include "base/printable.h"
#include "base/str_cat.h"

namespace shoal {

enum class LogLevel { kDebug, kInfo, kWarning, kError };

// Writes a line on standard error, unless SHOAL_LOG (debug, info, warning, error or off; info by
// default) hides its level.
void LogLine(LogLevel level, std::string_view text);

// The pieces may quote names that came from a peer or a file, so control characters are escaped.
template <typename... Pieces>
void Log(LogLevel level, const Pieces&... pieces) {
  LogLine(level, Printable(StrCat(pieces...)));
}

// Writes output that the user asked for on standard error, whole and undecorated.
void WriteToStandardError(std::string_view text);

}  // namespace shoal
