#pragma once

#include <chrono>
#include <condition_variable>
#include <set>
#include <thread>
#include <vector>

#include "extras/hosts/mail.h"

namespace shoal::hosts::detail {

// How long a host that is known to have come up may take over its first answer. Without a limit,
// one that had died before any step reached it would be awaited as if it were still starting.
inline constexpr std::chrono::milliseconds kFirstAnswerLimit(15'000);

// For as long as it lives, keeps asking some hosts whether they are there, and puts a message of
// kind kLoss into this host's inbox for each that is not.
class Watch {
 public:
  Watch(Mail& mail, const std::vector<Host>& hosts, int own_rank, const std::set<int>& watched,
        bool all_came_up);
  ~Watch();

 private:
  void Follow(int rank, const Host& host, bool came_up);
  // False once the watch is over.
  bool Rest();

  Mail& mail_;
  int own_rank_;
  Guarded<bool> is_over_;
  std::condition_variable ended_;
  std::vector<std::thread> threads_;
};

}  // namespace shoal::hosts::detail
