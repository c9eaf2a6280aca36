#pragma once

#include <chrono>
#include <memory>

#include "link/channel.h"
#include "net/handshake.h"

namespace shoal {

// A link to the sender of `greeting`, over TCP or shared memory. It closes if that peer is silent
// for `peer_timeout`.
std::shared_ptr<Link> MakeStreamLink(std::unique_ptr<Channel> channel, const Greeting& greeting,
                                     std::chrono::milliseconds peer_timeout);

}  // namespace shoal
