#include "link/splice.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <memory>
#include <vector>

#include "base/guarded.h"
#include "base/per_process.h"

namespace shoal {
namespace {

constexpr int kPipeBytes = 1 << 20;

// Pages reach a socket by way of a pipe, which is empty between calls.
struct Pipe {
  static std::unique_ptr<Pipe> Open() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return nullptr;
    auto pipe = std::make_unique<Pipe>();
    pipe->out = Descriptor(ends[0]);
    pipe->in = Descriptor(ends[1]);
    pipe->drain = Descriptor::Open([] { return open("/dev/null", O_WRONLY | O_CLOEXEC); });
    fcntl(pipe->in.get(), F_SETPIPE_SZ, kPipeBytes);
    return pipe->drain ? std::move(pipe) : nullptr;
  }

  ssize_t MoveTo(const Descriptor& target, ssize_t bytes) const {
    return splice(out.get(), nullptr, target.get(), nullptr, bytes, SPLICE_F_NONBLOCK);
  }

  Descriptor in;
  Descriptor out;
  Descriptor drain;
};

// As many as have been in use at once.
using SparePipes = Guarded<std::vector<std::unique_ptr<Pipe>>>;

std::unique_ptr<Pipe> TakePipe() {
  if (auto spare = PerProcess<SparePipes>().Lock(); !spare->empty()) {
    std::unique_ptr<Pipe> pipe = std::move(spare->back());
    spare->pop_back();
    return pipe;
  }
  return Pipe::Open();
}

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
  std::unique_ptr<Pipe> pipe = TakePipe();
  if (pipe == nullptr) return std::nullopt;
  const NoBrokenPipeSignal quiet;
  std::vector<iovec> copy(pieces.begin(), pieces.end());
  ssize_t total = 0;
  int error = 0;
  for (std::span<iovec> rest = copy; !rest.empty() && error == 0;) {
    const ssize_t taken = vmsplice(pipe->in.get(), rest.data(), rest.size(), SPLICE_F_NONBLOCK);
    if (taken <= 0) {
      error = ENOSYS;
      break;
    }
    const ssize_t sent = pipe->MoveTo(socket, taken);
    if (sent != taken) error = sent < 0 ? errno : EAGAIN;
    total += std::max<ssize_t>(sent, 0);
    const ssize_t left = taken - std::max<ssize_t>(sent, 0);
    if (left > 0 && pipe->MoveTo(pipe->drain, left) != left) pipe = nullptr;
    Skip(rest, taken);
  }
  if (pipe != nullptr) PerProcess<SparePipes>().Lock()->push_back(std::move(pipe));
  if (total > 0) return total;
  if (error == ENOSYS || error == EINVAL || error == EPERM) return std::nullopt;
  errno = error;
  return -1;
}

}  // namespace shoal
