#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "base/descriptor.h"
#include "base/guarded.h"
#include "link/link.h"

namespace shoal {

// A link, as the receive thread sees it.
class WatchedLink : public Link {
 public:
  // Its descriptor is ready, or it asked for attention. A Poll follows.
  virtual void OnWake() = 0;
  // How many threads are between BeginPolling and EndPolling.
  virtual int pollers() const = 0;
};

// The process's one thread that serves the links that nobody polls. After it has found work it
// polls for a moment before it sleeps, so a task in a request-and-reply loop is never woken.
// While several links keep it busy, idle threads of the compute pool take some of them.
class ReceiveThread {
 public:
  // Starts the thread on first use. Throws Error if the system refuses.
  static ReceiveThread& Get();
  ReceiveThread();

  // Holds `link` until Forget, and serves it whenever `descriptor` has input.
  Status Watch(int descriptor, std::shared_ptr<WatchedLink> link);
  void SetInterest(int descriptor, bool input, bool room);
  // Stops listening to `descriptor`, but still holds its link.
  void Mute(int descriptor);
  void Forget(int descriptor);
  // Serves the link soon, whatever the state of its descriptor.
  void Attend(int descriptor);

 private:
  struct Links {
    std::unordered_map<int, std::shared_ptr<WatchedLink>> by_descriptor;
    std::vector<int> to_attend;
  };

  [[noreturn]] void Run();
  void PollWhileBusy();
  // These return whether any bytes moved.
  bool ServeEvents(int timeout_ms);
  bool PollWokenLinks();
  bool PollHotLinks();
  void Wake(int descriptor);
  // `again` says that no other link has woken this thread since `link` last did.
  void Heat(const std::shared_ptr<WatchedLink>& link, bool again);

  Descriptor epoll_;
  Descriptor bell_;
  Guarded<Links> links_;
  // The links that this thread is polling, oldest first. A TCP link is here only while it is the
  // one busy link, because epoll looks at many in one call.
  std::vector<std::shared_ptr<WatchedLink>> hot_;
  int last_served_ = -1;
  // Those of the current batch of events.
  std::vector<std::shared_ptr<WatchedLink>> woken_;
  bool shares_polls_ = false;
};

}  // namespace shoal
