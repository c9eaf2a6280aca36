#pragma once

#include <string>

#include "extras/hosts/site.h"

namespace shoal::hosts::detail {

// Where the hosts wait for the master's nth initialisation: an empty queue on the master, which it
// closes when it is done. That lets through every host that waits, or comes at any later time.
class StartGate {
 public:
  StartGate(Site& site, Host master, int number);

  // `failure` is empty if all went well.
  void Open(const std::string& failure);
  // Gives what Open was given. Throws Error, naming the master, if the wait itself fails.
  std::string Pass(const WaitOptions& options);

 private:
  Site& site_;
  Host master_;
  Queue queue_;
  Output failure_;
};

}  // namespace shoal::hosts::detail
