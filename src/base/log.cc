#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <cstdio>
#include <cstdlib>

#include "base/per_process.h"

namespace shoal {
namespace {

struct Logger {
  Logger() {
    sink.set_pattern("%Y-%m-%d %H:%M:%S.%e shoal %l: %v");
    const char* setting = std::getenv("SHOAL_LOG");
    if (setting == nullptr || *setting == '\0') return;
    const auto level = spdlog::level::from_str(setting);
    if (level != spdlog::level::off || std::string_view(setting) == "off") {
      sink.set_level(level);
    } else {
      Write(spdlog::level::warn,
            StrCat("SHOAL_LOG='", setting, "' is not debug, info, warning, error or off"));
    }
  }

  void Write(spdlog::level::level_enum level, std::string_view text) {
    const std::lock_guard lock(mutex);
    sink.log(level, spdlog::string_view_t(text.data(), text.size()));
  }

  // Our own mutex, because a forked child could inherit spdlog's locked.
  std::mutex mutex;
  spdlog::logger sink{"shoal", std::make_shared<spdlog::sinks::stderr_sink_st>()};
};

}  // namespace

void LogLine(LogLevel level, std::string_view text) {
  static constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::debug, spdlog::level::info,
                                                          spdlog::level::warn, spdlog::level::err};
  PerProcess<Logger>().Write(kLevels[static_cast<int>(level)], text);
}

void WriteToStandardError(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stderr);
  std::fflush(stderr);
}

}  // namespace shoal
