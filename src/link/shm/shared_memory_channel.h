#pragma once

#include <cstdint>
#include <memory>

#include "base/descriptor.h"
#include "link/channel.h"

// A caller opens a meeting point (see SideSocket) and names it in its greeting. The listener goes
// there and leaves the rings before it answers, so the caller finds them without waiting. Both
// functions return null if the two cannot share memory.

namespace shoal {

std::unique_ptr<Channel> OfferSharedMemory(uint64_t meeting_point);
std::unique_ptr<Channel> TakeSharedMemory(const Descriptor& meeting_point);

}  // namespace shoal
