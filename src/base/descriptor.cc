#include "base/descriptor.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <system_error>
#include <vector>

#include "base/per_process.h"

namespace shoal {
namespace {

// Indexed by descriptor, and guarded by PerProcessMutex, which fork() holds.
std::vector<bool>* owned = nullptr;

void CloseOwnedInChild() {
  for (size_t fd = 0; fd < owned->size(); ++fd) {
    if ((*owned)[fd]) close(static_cast<int>(fd));
  }
  owned->clear();
}

void SetOwned(int fd, bool is_owned) {
  const std::lock_guard lock(PerProcessMutex());
  if (owned == nullptr) {
    owned = new std::vector<bool>;
    pthread_atfork(nullptr, nullptr, CloseOwnedInChild);
  }
  if (fd >= owned->size()) owned->resize(2 * static_cast<size_t>(fd) + 1);
  (*owned)[fd] = is_owned;
}

// Keeps half of the soft limit free, for the rest of the program. True if the limit rose.
bool MakeRoomAbove(rlim_t in_use) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return false;
  if (in_use < limit.rlim_cur / 2 || limit.rlim_cur == limit.rlim_max) return false;
  limit.rlim_cur = std::min(limit.rlim_max, limit.rlim_cur * 4);
  return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

}  // namespace

Descriptor::Descriptor(int fd) : fd_(fd), generation_(ForkGeneration()) {
  SetOwned(fd, true);
  MakeRoomAbove(fd);
}

Descriptor Descriptor::Open(FunctionRef<int()> open) {
  int fd = open();
  if (fd < 0 && errno == EMFILE) {
    MakeRoomAbove(RLIM_INFINITY);
    fd = open();
  }
  return fd < 0 ? Descriptor() : Descriptor(fd);
}

void Descriptor::Reserve(int64_t count) {
  const Descriptor lowest = Open([] { return eventfd(0, EFD_CLOEXEC); });
  if (!lowest) return;
  const auto highest = static_cast<int>(std::min<int64_t>(lowest.get() + count, INT_MAX));
  while (MakeRoomAbove(highest)) {
  }
  Open([&] { return fcntl(lowest.get(), F_DUPFD_CLOEXEC, highest); });
}

Descriptor::~Descriptor() {
  if (fd_ < 0 || generation_ != ForkGeneration()) return;
  const int error = errno;
  SetOwned(fd_, false);
  close(fd_);
  errno = error;
}

std::string ErrorText(int error) { return std::generic_category().message(error); }

}  // namespace shoal
