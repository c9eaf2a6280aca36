#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/descriptor.h"
#include "net/address.h"

namespace shoal {

// An IPv4 or IPv6 address with a port.
union SocketAddress {
  // Empty unless `host` is a numeric address.
  static std::optional<SocketAddress> FromLiteral(const std::string& host, uint16_t port);
  static SocketAddress LocalOf(const Descriptor& socket);
  static SocketAddress PeerOf(const Descriptor& socket);

  bool is_v6() const { return any.sa_family == AF_INET6; }
  socklen_t size() const { return is_v6() ? sizeof(v6) : sizeof(v4); }
  bool IsLoopback() const;
  Address ToAddress() const;
  // The IPv4 address that an IPv6 socket shows as ::ffff:a.b.c.d; any other as it is.
  SocketAddress Unmapped() const;
  // The 4 or 16 bytes of the IP address.
  std::string_view host_bytes() const;
  // Both families keep their port in the same place.
  void set_port(uint16_t port) { v4.sin_port = htons(port); }

  sockaddr_in6 v6{};
  sockaddr_in v4;
  sockaddr any;
};

// What a literal or "localhost" stands for; empty for any other name.
std::vector<SocketAddress> EndpointsWithoutLookUp(const Address& address);

// Every socket is non-blocking and closes on exec. These return an empty Descriptor, and leave the
// cause in errno, on failure.
Descriptor OpenSocket(int family, int type);
Descriptor AcceptConnection(const Descriptor& listening);
// The socket turns writable once the attempt has ended; ConnectError then tells how. Without a
// `source`, the system chooses the address to call from.
Descriptor StartConnecting(const SocketAddress& endpoint,
                           const std::optional<SocketAddress>& source = std::nullopt);
int ConnectError(const Descriptor& socket);

void SetSocketOption(const Descriptor& socket, int level, int option, int value);

// The sockets that serve `address`, all on one port; see Listener::Bind. If it `is_exact`, its host
// is a literal or "localhost", and no other is listened on.
Result<std::vector<Descriptor>> ListenOn(const Address& address, bool is_exact = false);

}  // namespace shoal
