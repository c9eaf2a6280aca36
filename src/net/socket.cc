#include "net/socket.h"

#include <absl/strings/match.h>
#include <arpa/inet.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "base/errors.h"

namespace shoal {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

Descriptor OpenTcpSocket(const SocketAddress& endpoint) {
  Descriptor socket = OpenSocket(endpoint.any.sa_family, SOCK_STREAM);
  // On callers too: the port that one was lent may be a task's, which must still be able to start.
  if (socket) SetSocketOption(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  return socket;
}

Descriptor ListenAt(const SocketAddress& endpoint) {
  Descriptor socket = OpenTcpSocket(endpoint);
  if (!socket) return {};
  if (endpoint.is_v6()) SetSocketOption(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (bind(socket.get(), &endpoint.any, endpoint.size()) != 0) return {};
  if (listen(socket.get(), SOMAXCONN) != 0) return {};
  return socket;
}

bool HostLacksAddress(int error) { return error == EAFNOSUPPORT || error == EADDRNOTAVAIL; }

// Empty on failure, with the cause in errno.
std::vector<Descriptor> TryListening(const Address& address, bool is_exact) {
  const std::vector<SocketAddress> endpoints =
      is_exact ? EndpointsWithoutLookUp(address)
               : std::vector{*SocketAddress::FromLiteral("::", address.port),
                             *SocketAddress::FromLiteral("0.0.0.0", address.port)};
  std::vector<Descriptor> sockets;
  for (SocketAddress endpoint : endpoints) {
    if (!sockets.empty())
      endpoint.set_port(SocketAddress::LocalOf(sockets.front()).ToAddress().port);
    Descriptor socket = ListenAt(endpoint);
    if (!socket && HostLacksAddress(errno)) continue;
    if (!socket) return {};
    sockets.push_back(std::move(socket));
    if (!is_exact) break;  // The IPv6 wildcard takes IPv4 callers too.
  }
  return sockets;
}

}  // namespace

std::optional<SocketAddress> SocketAddress::FromLiteral(const std::string& host, uint16_t port) {
  SocketAddress endpoint;
  if (inet_pton(AF_INET, host.c_str(), &endpoint.v4.sin_addr) == 1) {
    endpoint.v4.sin_family = AF_INET;
    endpoint.v4.sin_port = htons(port);
  } else if (inet_pton(AF_INET6, host.c_str(), &endpoint.v6.sin6_addr) == 1) {
    endpoint.v6.sin6_family = AF_INET6;
    endpoint.v6.sin6_port = htons(port);
  } else {
    return std::nullopt;
  }
  return endpoint;
}

SocketAddress SocketAddress::LocalOf(const Descriptor& socket) {
  SocketAddress endpoint;
  socklen_t size = sizeof(endpoint);
  getsockname(socket.get(), &endpoint.any, &size);
  return endpoint;
}

SocketAddress SocketAddress::PeerOf(const Descriptor& socket) {
  SocketAddress endpoint;
  socklen_t size = sizeof(endpoint);
  getpeername(socket.get(), &endpoint.any, &size);
  return endpoint;
}

bool SocketAddress::IsLoopback() const {
  if (!is_v6()) return ntohl(v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
  return IN6_IS_ADDR_LOOPBACK(&v6.sin6_addr) ||
         (IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr) && v6.sin6_addr.s6_addr[12] == IN_LOOPBACKNET);
}

Address SocketAddress::ToAddress() const {
  std::array<char, INET6_ADDRSTRLEN> host{};
  inet_ntop(is_v6() ? AF_INET6 : AF_INET, host_bytes().data(), host.data(), host.size());
  return {host.data(), ntohs(v4.sin_port)};
}

SocketAddress SocketAddress::Unmapped() const {
  if (!is_v6() || !IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr)) return *this;
  SocketAddress plain;
  plain.v4.sin_family = AF_INET;
  plain.v4.sin_port = v6.sin6_port;
  std::memcpy(&plain.v4.sin_addr, &v6.sin6_addr.s6_addr[12], sizeof(in_addr));
  return plain;
}

std::string_view SocketAddress::host_bytes() const {
  if (is_v6()) return {reinterpret_cast<const char*>(&v6.sin6_addr), sizeof(in6_addr)};
  return {reinterpret_cast<const char*>(&v4.sin_addr), sizeof(in_addr)};
}

std::vector<SocketAddress> EndpointsWithoutLookUp(const Address& address) {
  if (absl::EqualsIgnoreCase(address.host, "localhost")) {
    return {*SocketAddress::FromLiteral("127.0.0.1", address.port),
            *SocketAddress::FromLiteral("::1", address.port)};
  }
  if (const auto literal = SocketAddress::FromLiteral(address.host, address.port))
    return {*literal};
  return {};
}

Descriptor OpenSocket(int family, int type) {
  return Descriptor::Open([&] { return socket(family, type | kSocketFlags, 0); });
}

Descriptor AcceptConnection(const Descriptor& listening) {
  return Descriptor::Open([&] { return accept4(listening.get(), nullptr, nullptr, kSocketFlags); });
}

Descriptor StartConnecting(const SocketAddress& endpoint,
                           const std::optional<SocketAddress>& source) {
  Descriptor socket = OpenTcpSocket(endpoint);
  if (!socket) return {};
  if (source && bind(socket.get(), &source->any, source->size()) != 0) return {};
  if (connect(socket.get(), &endpoint.any, endpoint.size()) != 0 && errno != EINPROGRESS) return {};
  return socket;
}

int ConnectError(const Descriptor& socket) {
  int error = 0;
  socklen_t size = sizeof(error);
  return getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

void SetSocketOption(const Descriptor& socket, int level, int option, int value) {
  setsockopt(socket.get(), level, option, &value, sizeof(value));
}

Result<std::vector<Descriptor>> ListenOn(const Address& address, bool is_exact) {
  // A port that is free on one loopback may be taken on the other.
  const int attempts = address.port == 0 ? 32 : 1;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    std::vector<Descriptor> sockets = TryListening(address, is_exact || address.IsLoopback());
    if (!sockets.empty()) return sockets;
    if (errno != EADDRINUSE) break;
  }
  const int error = errno;
  // TensorFlow's code for a server that cannot start.
  return Unknown(
      "could not listen on ", address, ": ", ErrorText(error),
      error == EADDRINUSE ? ". Stop the program that holds the port, or pick another" : "");
}

}  // namespace shoal
