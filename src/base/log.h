#pragma once

#include <string_view>

#include "base/str_cat.h"

namespace shoal {

enum class LogLevel { kDebug, kInfo, kWarning, kError };

// Writes a line on standard error, unless SHOAL_LOG (debug, info, warning, error or off; info by
// default) hides its level.
void LogLine(LogLevel level, std::string_view text);

template <typename... Pieces>
void Log(LogLevel level, const Pieces&... pieces) {
  LogLine(level, StrCat(pieces...));
}

// Writes output that the user asked for on standard error, whole and undecorated.
void WriteToStandardError(std::string_view text);

}  // namespace shoal
