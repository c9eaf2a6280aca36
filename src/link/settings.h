#pragma once

#include <chrono>

#include "link/link.h"

namespace shoal {

inline constexpr std::chrono::milliseconds kShortestPeerTimeout{100};
inline constexpr std::chrono::milliseconds kLongestPeerTimeout = std::chrono::hours(24 * 365);

struct LinkSettings {
  // Reads SHOAL_TRANSPORT and SHOAL_PEER_TIMEOUT. Fails with kInvalidArgument.
  static Result<LinkSettings> FromEnvironment();

  // The nearest kind of link that may be used.
  LinkKind nearest = LinkKind::kInProcess;
  // How long a peer may be silent, during the handshake or after it.
  std::chrono::milliseconds peer_timeout = std::chrono::seconds(15);
};

// An environment variable without the space around it; empty if it is not set.
std::string Setting(const char* name);

// A variable that holds seconds, within the bounds of a peer timeout. Fails with kInvalidArgument.
Result<std::chrono::milliseconds> SecondsSetting(const char* name, std::chrono::milliseconds usual);

// "15 s" or "0.25 s".
std::string InSeconds(std::chrono::milliseconds duration);

}  // namespace shoal
