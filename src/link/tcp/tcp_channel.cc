#include "link/tcp/tcp_channel.h"

#include <netinet/tcp.h>
#include <poll.h>

#include <cerrno>

#include "link/causes.h"
#include "link/receive_thread.h"
#include "link/tcp/splice.h"
#include "net/socket.h"

namespace shoal {
namespace {

msghdr MessageOf(std::span<const iovec> pieces) {
  return {.msg_iov = const_cast<iovec*>(pieces.data()), .msg_iovlen = pieces.size()};
}

Result<size_t> BytesMoved(ssize_t result) {
  if (result >= 0) return static_cast<size_t>(result);
  if (errno == EAGAIN || errno == EINTR) return size_t{0};
  if (errno == ECONNRESET || errno == EPIPE) return ClosedByPeer();
  return Unavailable("the connection failed: ", ErrorText(errno));
}

class TcpChannel final : public Channel {
 public:
  explicit TcpChannel(Descriptor socket) : socket_(std::move(socket)) {
    SetSocketOption(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
  }

  LinkKind kind() const override { return LinkKind::kTcp; }
  int descriptor() const override { return socket_.get(); }

  Result<size_t> Read(std::span<const iovec> into) override {
    msghdr message = MessageOf(into);
    const ssize_t got = into.size() == 1 ? recv(descriptor(), into[0].iov_base, into[0].iov_len, 0)
                                         : recvmsg(descriptor(), &message, 0);
    if (got == 0) return ClosedByPeer();
    return BytesMoved(got);
  }

  Result<size_t> Write(std::span<const iovec> from) override {
    const msghdr message = MessageOf(from);
    return BytesMoved(from.size() == 1
                          ? send(descriptor(), from[0].iov_base, from[0].iov_len, MSG_NOSIGNAL)
                          : sendmsg(descriptor(), &message, MSG_NOSIGNAL));
  }

  Result<size_t> WriteInPlace(std::span<const iovec> from) override {
    const std::optional<ssize_t> sent = SpliceToSocket(socket_, from);
    return sent ? BytesMoved(*sent) : Write(from);
  }
  bool writes_in_place() const override { return true; }

  bool HasInput() const override {
    pollfd request{.fd = descriptor(), .events = POLLIN};
    return poll(&request, 1, 0) > 0;
  }

  bool WakeOn(bool input, bool room) override {
    if (input != wakes_on_input_ || room != wakes_on_room_) {
      ReceiveThread::Get().SetInterest(descriptor(), input, room);
      wakes_on_input_ = input;
      wakes_on_room_ = room;
    }
    return false;
  }

  void EndOutput() override { shutdown(descriptor(), SHUT_WR); }
  void Disconnect() override { shutdown(descriptor(), SHUT_RDWR); }

  Result<Loan> Borrow(uint64_t /*ticket*/) override {
    return BrokeProtocol("it named shared memory on a TCP link");
  }

 private:
  const Descriptor socket_;
  bool wakes_on_input_ = true;
  bool wakes_on_room_ = false;
};

}  // namespace

std::unique_ptr<Channel> MakeTcpChannel(Descriptor connected) {
  return std::make_unique<TcpChannel>(std::move(connected));
}

}  // namespace shoal
