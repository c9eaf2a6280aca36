#include "link/receive_thread.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>

#include "base/errors.h"
#include "base/parallel_for.h"
#include "base/per_process.h"
#include "base/spin.h"
#include "base/threads.h"

namespace shoal {
namespace {

constexpr int64_t kSpinNanos = 150'000;
constexpr size_t kMaxHotLinks = 128;
// Looking at a ring costs far less than a system call.
constexpr int kHotRoundsPerEpoll = 16;
// Polls that take this long, on average, are worth waking other threads for.
constexpr int64_t kSharedPollNanos = 100'000;

bool Control(const Descriptor& epoll, int operation, int descriptor, uint32_t events) {
  epoll_event event{.events = events, .data = {.fd = descriptor}};
  return epoll_ctl(epoll.get(), operation, descriptor, &event) == 0;
}

}  // namespace

ReceiveThread& ReceiveThread::Get() { return PerProcess<ReceiveThread>(); }

ReceiveThread::ReceiveThread()
    : epoll_(Descriptor::Open([] { return epoll_create1(EPOLL_CLOEXEC); })),
      bell_(Descriptor::Open([] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); })) {
  if (!epoll_ || !bell_ || !Control(epoll_, EPOLL_CTL_ADD, bell_.get(), EPOLLIN)) {
    throw Error(Unavailable("could not start the receive thread: ", ErrorText(errno)));
  }
  StartThread("shoal-receive", [this] { Run(); });
}

Status ReceiveThread::Watch(int descriptor, std::shared_ptr<WatchedLink> link) {
  links_.Lock()->by_descriptor[descriptor] = std::move(link);
  if (Control(epoll_, EPOLL_CTL_ADD, descriptor, EPOLLIN)) return OkStatus();
  return Unavailable("could not watch the connection: ", ErrorText(errno));
}

void ReceiveThread::SetInterest(int descriptor, bool input, bool room) {
  Control(epoll_, EPOLL_CTL_MOD, descriptor, (input ? EPOLLIN : 0U) | (room ? EPOLLOUT : 0U));
}

void ReceiveThread::Mute(int descriptor) { Control(epoll_, EPOLL_CTL_DEL, descriptor, 0); }

void ReceiveThread::Forget(int descriptor) {
  Mute(descriptor);
  // Named, so that the link goes after the lock.
  const auto entry = links_.Lock()->by_descriptor.extract(descriptor);
}

void ReceiveThread::Attend(int descriptor) {
  links_.Lock()->to_attend.push_back(descriptor);
  eventfd_write(bell_.get(), 1);
}

void ReceiveThread::Run() {
  while (true) {
    if (ServeEvents(-1)) PollWhileBusy();
    for (const auto& link : hot_) link->EndPolling();
    hot_.clear();
  }
}

void ReceiveThread::PollWhileBusy() {
  Spin spin(kSpinNanos, Spin::Awaits::kProcess);
  for (unsigned round = 1;; ++round) {
    const bool had_hot_links = !hot_.empty();
    bool moved = PollHotLinks();
    // Callers have taken them all over, and need the core more.
    if (had_hot_links && hot_.empty()) return;
    if (hot_.empty() || round % kHotRoundsPerEpoll == 0) moved |= ServeEvents(0);
    if (moved) {
      spin.Restart();
    } else if (!spin.Again()) {
      return;
    }
  }
}

bool ReceiveThread::ServeEvents(int timeout_ms) {
  std::array<epoll_event, 64> events;
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), timeout_ms);
  for (int i = 0; i < count; ++i) {
    if (events[i].data.fd != bell_.get()) {
      Wake(events[i].data.fd);
      continue;
    }
    eventfd_t rings = 0;
    eventfd_read(bell_.get(), &rings);
    const std::vector<int> asked = std::exchange(links_.Lock()->to_attend, {});
    for (const int descriptor : asked) Wake(descriptor);
  }
  const bool moved = PollWokenLinks();
  woken_.clear();
  return moved;
}

void ReceiveThread::Wake(int descriptor) {
  std::shared_ptr<WatchedLink> link;
  {
    auto links = links_.Lock();
    const auto found = links->by_descriptor.find(descriptor);
    if (found == links->by_descriptor.end()) return;
    link = found->second;
  }
  link->OnWake();
  Heat(link, /*again=*/std::exchange(last_served_, descriptor) == descriptor);
  if (std::find(woken_.begin(), woken_.end(), link) == woken_.end()) {
    woken_.push_back(std::move(link));
  }
}

bool ReceiveThread::PollWokenLinks() {
  if (woken_.size() < 2) return !woken_.empty() && woken_[0]->Poll();
  const int64_t count = std::ssize(woken_);
  std::atomic<bool> moved = false;
  std::atomic<int64_t> nanos = 0;
  ParallelFor(count, shares_polls_ ? 1 : count, [&](int64_t begin, int64_t end) {
    const int64_t start = NowNanos();
    for (int64_t i = begin; i < end; ++i) {
      if (woken_[i]->Poll()) moved.store(true, std::memory_order_relaxed);
    }
    nanos.fetch_add(NowNanos() - start, std::memory_order_relaxed);
  });
  shares_polls_ = nanos > count * kSharedPollNanos;
  return moved;
}

void ReceiveThread::Heat(const std::shared_ptr<WatchedLink>& link, bool again) {
  if (std::find(hot_.begin(), hot_.end(), link) != hot_.end()) return;
  const bool is_full = hot_.size() >= kMaxHotLinks;
  if (is_full || (!hot_.empty() && hot_.front()->kind() == LinkKind::kTcp)) {
    hot_.front()->EndPolling();
    hot_.erase(hot_.begin());
  }
  if (link->kind() == LinkKind::kSharedMemory || (again && hot_.empty())) {
    link->BeginPolling();
    hot_.push_back(link);
  }
}

bool ReceiveThread::PollHotLinks() {
  bool moved = false;
  std::erase_if(hot_, [&](const std::shared_ptr<WatchedLink>& link) {
    // A caller that polls wants the reply on its own thread.
    const bool taken_over = link->pollers() > 1;
    if (taken_over) {
      link->EndPolling();
    } else {
      moved |= link->Poll();
    }
    return taken_over;
  });
  return moved;
}

}  // namespace shoal
