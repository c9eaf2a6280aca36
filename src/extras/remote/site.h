#pragma once

#include <string>

namespace shoal::remote {

// The task on which computations are compiled and run.
struct Site {
  std::string job;
  int task = 0;
  bool optimize = true;
};

}  // namespace shoal::remote
