#include "net/local_peer.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/nsfs.h>
#include <linux/sock_diag.h>
#include <sys/ioctl.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <sstream>
#include <string>

namespace shoal {
namespace {

struct SocketOwner {
  uid_t user = 0;
  // Zero once the socket has been closed, when the system may report its user as root.
  uint64_t inode = 0;
};

std::optional<SocketOwner> AskSocketDiagnostics(const SocketAddress& near,
                                                const SocketAddress& far) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{};
  request.header.nlmsg_len = sizeof(request);
  request.header.nlmsg_type = SOCK_DIAG_BY_FAMILY;
  request.header.nlmsg_flags = NLM_F_REQUEST;
  request.body.sdiag_family = far.any.sa_family;
  request.body.sdiag_protocol = IPPROTO_TCP;
  request.body.idiag_states = ~0U;
  inet_diag_sockid& id = request.body.id;
  id.idiag_sport = far.v4.sin_port;
  id.idiag_dport = near.v4.sin_port;
  std::memcpy(id.idiag_src, far.host_bytes().data(), far.host_bytes().size());
  std::memcpy(id.idiag_dst, near.host_bytes().data(), near.host_bytes().size());
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;

  const Descriptor kernel = Descriptor::Open(
      [] { return socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG); });
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } reply{};
  if (!kernel || send(kernel.get(), &request, sizeof(request), 0) < 0 ||
      recv(kernel.get(), &reply, sizeof(reply), MSG_DONTWAIT) != sizeof(reply) ||
      reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    return std::nullopt;
  }
  // Without such a connection, the answer is about whoever listens on that port.
  if (reply.body.id.idiag_dport != id.idiag_dport) return std::nullopt;
  return SocketOwner{reply.body.idiag_uid, reply.body.idiag_inode};
}

// An endpoint as /proc/net/tcp or /proc/net/tcp6 prints it.
std::string InTableForm(const SocketAddress& endpoint, bool as_v6) {
  std::string bytes(endpoint.host_bytes());
  if (as_v6 && !endpoint.is_v6()) bytes = std::string(10, '\0') + "\xff\xff" + bytes;
  std::string text;
  std::array<char, 16> digits{};
  for (size_t at = 0; at < bytes.size(); at += sizeof(uint32_t)) {
    uint32_t word = 0;
    std::memcpy(&word, &bytes[at], sizeof(word));
    std::snprintf(digits.data(), digits.size(), "%08X", word);
    text += digits.data();
  }
  std::snprintf(digits.data(), digits.size(), ":%04X", ntohs(endpoint.v4.sin_port));
  return text + digits.data();
}

// Slower, but it needs no kernel module, and finds sockets that are bound to an interface.
std::optional<SocketOwner> ReadSocketTable(const SocketAddress& near, const SocketAddress& far,
                                           bool as_v6) {
  const std::string ends = ": " + InTableForm(far, as_v6) + " " + InTableForm(near, as_v6) + " ";
  std::ifstream table(as_v6 ? "/proc/net/tcp6" : "/proc/net/tcp");
  for (std::string line; std::getline(table, line);) {
    const size_t at = line.find(ends);
    if (at == std::string::npos) continue;
    std::istringstream columns(line.substr(at + ends.size()));
    std::string skipped;
    SocketOwner owner;
    // The state, the queues, the timer and the retransmissions come first.
    if (columns >> skipped >> skipped >> skipped >> skipped >> owner.user >> skipped >> owner.inode)
      return owner;
  }
  return std::nullopt;
}

// A container that shares its host's network sees all of the host's users as "nobody".
bool MayStandForOthers(uid_t user) {
  constexpr uid_t kUnmappedUser = 65534;
  if (user != kUnmappedUser) return false;
  const Descriptor network =
      Descriptor::Open([] { return open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC); });
  return network && !Descriptor::Open([&] { return ioctl(network.get(), NS_GET_USERNS); }) &&
         errno == EPERM;
}

}  // namespace

bool IsOwnAddress(const SocketAddress& address) {
  ifaddrs* interfaces = nullptr;
  if (address.IsLoopback() || getifaddrs(&interfaces) != 0) return true;
  const SocketAddress wanted = address.Unmapped();
  bool is_own = false;
  for (const ifaddrs* one = interfaces; one != nullptr && !is_own; one = one->ifa_next) {
    if (one->ifa_addr == nullptr || one->ifa_addr->sa_family != wanted.any.sa_family) continue;
    SocketAddress own;
    std::memcpy(&own.v6, one->ifa_addr, wanted.size());
    is_own = own.host_bytes() == wanted.host_bytes();
  }
  freeifaddrs(interfaces);
  return is_own;
}

std::optional<uid_t> UserOfPeer(const Descriptor& connection) {
  const SocketAddress near = SocketAddress::LocalOf(connection).Unmapped();
  const SocketAddress far = SocketAddress::PeerOf(connection).Unmapped();
  if (far.any.sa_family != near.any.sa_family) return std::nullopt;
  std::optional<SocketOwner> owner = AskSocketDiagnostics(near, far);
  if (!owner && !far.is_v6()) owner = ReadSocketTable(near, far, /*as_v6=*/false);
  if (!owner) owner = ReadSocketTable(near, far, /*as_v6=*/true);
  if (!owner || owner->inode == 0 || MayStandForOthers(owner->user)) return std::nullopt;
  return owner->user;
}

}  // namespace shoal
