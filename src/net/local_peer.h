#pragma once

#include <sys/types.h>

#include <optional>

#include "net/socket.h"

// What the system knows about the far end of a connection that stays on this host. Another network
// namespace counts as another host.
namespace shoal {

// Whether `address` belongs to this host. If the system cannot say, it is taken to.
bool IsOwnAddress(const SocketAddress& address);

// The user whose socket is at the far end of the TCP connection. Empty if that is not known for
// certain, as when the socket has been closed or its address was translated.
std::optional<uid_t> UserOfPeer(const Descriptor& connection);

}  // namespace shoal
