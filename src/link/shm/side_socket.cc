#include "link/shm/side_socket.h"

#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "link/causes.h"
#include "net/socket.h"

namespace shoal {
namespace {

// Calls bind or connect.
bool Reach(decltype(connect)* call, const Descriptor& socket, uint64_t meeting_point) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::string name = StrCat('\0', "shoal-link-", meeting_point);
  name.copy(address.sun_path, name.size());
  return socket && call(socket.get(), reinterpret_cast<const sockaddr*>(&address),
                        offsetof(sockaddr_un, sun_path) + name.size()) == 0;
}

bool PeerIsSameUser(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == geteuid();
}

// A note with room for one descriptor. The kernel closes any that do not fit.
struct Envelope {
  explicit Envelope(Note& note) : body{&note, sizeof(note)} {}

  iovec body;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &body,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = CMSG_LEN(sizeof(int))};
};

}  // namespace

Descriptor SideSocket::OpenMeetingPoint(uint64_t number) {
  Descriptor socket = OpenSocket(AF_UNIX, SOCK_SEQPACKET);
  if (!Reach(bind, socket, number) || listen(socket.get(), 1) != 0) return {};
  return socket;
}

std::optional<SideSocket> SideSocket::Connect(uint64_t meeting_point) {
  Descriptor socket = OpenSocket(AF_UNIX, SOCK_SEQPACKET);
  if (!Reach(connect, socket, meeting_point) || !PeerIsSameUser(socket)) return std::nullopt;
  return SideSocket(std::move(socket));
}

std::optional<SideSocket> SideSocket::Accept(const Descriptor& meeting_point) {
  Descriptor socket = AcceptConnection(meeting_point);
  if (!socket || !PeerIsSameUser(socket)) return std::nullopt;
  return SideSocket(std::move(socket));
}

bool SideSocket::Send(Note note, const Descriptor& file) const {
  Envelope envelope(note);
  if (file) {
    cmsghdr* header = CMSG_FIRSTHDR(&envelope.message);
    header->cmsg_len = CMSG_LEN(sizeof(int));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    const int fd = file.get();
    std::memcpy(CMSG_DATA(header), &fd, sizeof(fd));
  } else {
    envelope.message.msg_controllen = 0;
  }
  return sendmsg(descriptor(), &envelope.message, MSG_NOSIGNAL) == sizeof(note);
}

Result<std::optional<SideSocket::Received>> SideSocket::Receive() const {
  Received received{};
  Envelope envelope(received.note);
  ssize_t got = recvmsg(descriptor(), &envelope.message, MSG_CMSG_CLOEXEC);
  // A reset is reported once, ahead of the notes that were sent before it.
  if (got < 0 && errno == ECONNRESET) {
    got = recvmsg(descriptor(), &envelope.message, MSG_CMSG_CLOEXEC);
  }
  if (got < 0 && errno == EAGAIN) return std::optional<Received>();
  if (got <= 0) return ClosedByPeer();
  const cmsghdr* header = CMSG_FIRSTHDR(&envelope.message);
  if (header != nullptr && header->cmsg_type == SCM_RIGHTS &&
      header->cmsg_len == CMSG_LEN(sizeof(int))) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(header), sizeof(fd));
    received.file = Descriptor(fd);
  }
  if (got != sizeof(Note)) return BrokeProtocol("a note of ", got, " bytes");
  return std::optional(std::move(received));
}

}  // namespace shoal
