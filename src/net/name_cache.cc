#include "net/name_cache.h"

#include <netdb.h>

#include <cerrno>
#include <cstring>
#include <system_error>
#include <unordered_map>

#include "base/errors.h"
#include "base/guarded.h"
#include "base/per_process.h"
#include "base/threads.h"
#include "net/timer.h"

namespace shoal {
namespace {

class NameCache {
 public:
  NameRecord Recall(const std::string& name) const {
    const auto entries = entries_.Lock();
    const auto found = entries->find(name);
    return found == entries->end() ? NameRecord() : found->second.record;
  }

  // Without `on_answer`, nothing happens within `pause` of the last look-up.
  void Refresh(const std::string& name, std::chrono::nanoseconds pause,
               std::function<void()> on_answer) {
    // Peers can name hosts too, so the table needs a bound.
    constexpr size_t kMaxNames = 100'000;
    const TimePoint now = TimePoint::clock::now();
    {
      auto entries = entries_.Lock();
      if (entries->size() >= kMaxNames)
        std::erase_if(*entries, [](const auto& entry) { return !entry.second.is_asking; });
      Entry& entry = (*entries)[name];
      if (on_answer) {
        entry.waiters.push_back(std::move(on_answer));
      } else if (entry.record.asked_at > now - pause) {
        return;
      }
      if (std::exchange(entry.is_asking, true)) return;
    }
    try {
      StartThread("shoal-look-up", [this, name, now] { LookUp(name, now); });
    } catch (const std::system_error& error) {
      Conclude(name, {.failure = error.what(), .asked_at = now}, /*is_definite=*/false);
    }
  }

 private:
  struct Entry {
    NameRecord record;
    bool is_asking = false;
    std::vector<std::function<void()>> waiters;
  };

  void LookUp(const std::string& name, TimePoint asked_at) {
    NameRecord record{.asked_at = asked_at};
    addrinfo wanted{};
    wanted.ai_socktype = SOCK_STREAM;
    addrinfo* found = nullptr;
    const int error = getaddrinfo(name.c_str(), nullptr, &wanted, &found);
    if (error != 0) record.failure = error == EAI_SYSTEM ? ErrorText(errno) : gai_strerror(error);
    for (const addrinfo* one = found; one != nullptr; one = one->ai_next) {
      if (one->ai_addrlen <= sizeof(SocketAddress))
        std::memcpy(&record.addresses.emplace_back().v6, one->ai_addr, one->ai_addrlen);
    }
    if (found != nullptr) freeaddrinfo(found);
    Conclude(name, std::move(record), error == 0 || error == EAI_NONAME || error == EAI_NODATA);
  }

  void Conclude(const std::string& name, NameRecord record, bool is_definite) {
    std::vector<std::function<void()>> waiters;
    {
      auto entries = entries_.Lock();
      Entry& entry = (*entries)[name];
      if (!is_definite) record.addresses = std::move(entry.record.addresses);
      entry.record = std::move(record);
      entry.is_asking = false;
      waiters.swap(entry.waiters);
    }
    for (std::function<void()>& waiter : waiters) RunAfter({}, std::move(waiter));
  }

  Guarded<std::unordered_map<std::string, Entry>> entries_;
};

Result<std::vector<SocketAddress>> RecalledEndpoints(const Address& address) {
  NameRecord record = RecallName(address.host);
  if (record.addresses.empty())
    return Unavailable("looking up the host's name failed: ", record.failure);
  for (SocketAddress& endpoint : record.addresses) endpoint.set_port(address.port);
  return std::move(record.addresses);
}

}  // namespace

NameRecord RecallName(const std::string& name) { return PerProcess<NameCache>().Recall(name); }

void RefreshName(const std::string& name, std::chrono::nanoseconds pause) {
  PerProcess<NameCache>().Refresh(name, pause, nullptr);
}

void Resolve(const Address& address, TimePoint deadline,
             std::function<void(Result<std::vector<SocketAddress>>)> done) {
  RunAfter({}, [address, deadline, done = std::move(done)] {
    std::vector<SocketAddress> known = EndpointsWithoutLookUp(address);
    if (!known.empty()) return done(std::move(known));
    const TimePoint now = TimePoint::clock::now();
    if (const NameRecord record = RecallName(address.host);
        !record.addresses.empty() && record.asked_at > now - std::chrono::seconds(1)) {
      return done(RecalledEndpoints(address));
    }
    // A look-up cannot be interrupted, so it races a timer for the callback.
    const auto prize = std::make_shared<std::decay_t<decltype(done)>>(done);
    RunAfter(deadline - now, [weak = std::weak_ptr(prize)] {
      if (const auto late = weak.lock(); late != nullptr && *late)
        std::exchange(*late, nullptr)(Unavailable("looking up the host's name took too long"));
    });
    PerProcess<NameCache>().Refresh(address.host, {}, [prize, address] {
      if (*prize) std::exchange(*prize, nullptr)(RecalledEndpoints(address));
    });
  });
}

}  // namespace shoal
