#include "link/settings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include <cstdlib>

#include "base/errors.h"

namespace shoal {
namespace {

using Seconds = std::chrono::duration<double>;

}  // namespace

std::string Setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : std::string(absl::StripAsciiWhitespace(value));
}

Result<std::chrono::milliseconds> SecondsSetting(const char* name,
                                                 std::chrono::milliseconds usual) {
  const std::string text = Setting(name);
  if (text.empty()) return usual;
  double seconds = 0;
  if (absl::SimpleAtod(text, &seconds) && seconds >= Seconds(kShortestPeerTimeout).count() &&
      seconds <= Seconds(kLongestPeerTimeout).count()) {
    return std::chrono::round<std::chrono::milliseconds>(Seconds(seconds));
  }
  return InvalidArgument(name, " is '", text,
                         "'; it must be a number of seconds, from 0.1 up to a year's worth");
}

Result<LinkSettings> LinkSettings::FromEnvironment() {
  LinkSettings settings;
  const std::string transport = Setting("SHOAL_TRANSPORT");
  const std::string lowered = absl::AsciiStrToLower(transport);
  if (lowered == "tcp") {
    settings.nearest = LinkKind::kTcp;
  } else if (lowered == "shm") {
    settings.nearest = LinkKind::kSharedMemory;
  } else if (!lowered.empty() && lowered != "auto") {
    return InvalidArgument("SHOAL_TRANSPORT is '", transport, "'; it must be auto, shm or tcp");
  }

  SHOAL_ASSIGN_OR_RETURN(settings.peer_timeout,
                         SecondsSetting("SHOAL_PEER_TIMEOUT", settings.peer_timeout));
  return settings;
}

std::string InSeconds(std::chrono::milliseconds duration) {
  return StrCat(Seconds(duration).count(), " s");
}

}  // namespace shoal
