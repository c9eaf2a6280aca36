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

  if (const std::string timeout = Setting("SHOAL_PEER_TIMEOUT"); !timeout.empty()) {
    double seconds = 0;
    const bool valid = absl::SimpleAtod(timeout, &seconds) &&
                       seconds >= Seconds(kShortestPeerTimeout).count() &&
                       seconds <= Seconds(kLongestPeerTimeout).count();
    if (!valid) {
      return InvalidArgument("SHOAL_PEER_TIMEOUT is '", timeout,
                             "'; it must be a number of seconds, from 0.1 up to a year's worth");
    }
    settings.peer_timeout = std::chrono::round<std::chrono::milliseconds>(Seconds(seconds));
  }
  return settings;
}

std::string InSeconds(std::chrono::milliseconds duration) {
  return StrCat(Seconds(duration).count(), " s");
}

}  // namespace shoal
