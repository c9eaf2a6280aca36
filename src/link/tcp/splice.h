#pragma once

#include <sys/uio.h>

#include <optional>
#include <span>

#include "base/descriptor.h"

namespace shoal {

// Like a sendmsg that does not block, but hands the socket the pages of `pieces` rather than a
// copy. Empty, with nothing sent, if the system will not do that.
std::optional<ssize_t> SpliceToSocket(const Descriptor& socket, std::span<const iovec> pieces);

}  // namespace shoal
