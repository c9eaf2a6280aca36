#include "link/tcp/splice.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <vector>

namespace shoal {
namespace {

constexpr int kPipeBytes = 1 << 20;

// splice has no MSG_NOSIGNAL, and a lost peer must not end the program.
class NoBrokenPipeSignal {
 public:
  NoBrokenPipeSignal() {
    sigemptyset(&signal_);
    sigaddset(&signal_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &signal_, &before_);
  }
  ~NoBrokenPipeSignal() {
    const int error = errno;
    const timespec at_once{};
    sigtimedwait(&signal_, nullptr, &at_once);
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
    errno = error;
  }

 private:
  sigset_t signal_;
  sigset_t before_;
};

// Drops the first `bytes` of `pieces`.
void Skip(std::span<iovec>& pieces, size_t bytes) {
  for (; !pieces.empty() && bytes >= pieces[0].iov_len; pieces = pieces.subspan(1)) {
    bytes -= pieces[0].iov_len;
  }
  if (pieces.empty()) return;
  pieces[0] = {static_cast<char*>(pieces[0].iov_base) + bytes, pieces[0].iov_len - bytes};
}

}  // namespace

std::optional<ssize_t> SpliceToSocket(const Descriptor& socket, std::span<const iovec> pieces) {
  // Pages reach a socket by way of a pipe. Closing it drops those that the socket had no room for.
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return std::nullopt;
  const Descriptor out(ends[0]);
  const Descriptor in(ends[1]);
  fcntl(in.get(), F_SETPIPE_SZ, kPipeBytes);
  const NoBrokenPipeSignal quiet;
  std::vector<iovec> copy(pieces.begin(), pieces.end());
  ssize_t total = 0;
  int error = 0;
  for (std::span<iovec> rest = copy; !rest.empty() && error == 0;) {
    const ssize_t taken = vmsplice(in.get(), rest.data(), rest.size(), SPLICE_F_NONBLOCK);
    if (taken <= 0) {
      error = ENOSYS;
      break;
    }
    const ssize_t sent =
        splice(out.get(), nullptr, socket.get(), nullptr, taken, SPLICE_F_NONBLOCK);
    if (sent != taken) error = sent < 0 ? errno : EAGAIN;
    total += std::max<ssize_t>(sent, 0);
    Skip(rest, taken);
  }
  if (total > 0) return total;
  if (error == ENOSYS || error == EINVAL || error == EPERM) return std::nullopt;
  errno = error;
  return -1;
}

}  // namespace shoal
