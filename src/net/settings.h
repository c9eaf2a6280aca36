#pragma once

#include <chrono>
#include <string>

#include "shoal/options.h"
#include "shoal/status.h"

namespace shoal {

inline constexpr std::chrono::milliseconds kShortestPeerTimeout{100};
inline constexpr std::chrono::milliseconds kLongestPeerTimeout = std::chrono::hours(24 * 365);

// Options may have been built by hand. These fail with kInvalidArgument.
Status CheckOptions(const ClientOptions& options);
Status CheckOptions(const ServerOptions& options);

// For a task that has no port and no peers, which the variables about those must not stop. Throws
// Error(kInvalidArgument).
ServerOptions PrivateTaskOptionsFromEnvironment();

// "15 s" or "0.25 s".
std::string InSeconds(std::chrono::milliseconds duration);

}  // namespace shoal
