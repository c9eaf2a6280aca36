#pragma once

#include <chrono>
#include <functional>

namespace shoal {

// Calls `task` after `delay`, on the process's network thread. It must not wait.
void RunAfter(std::chrono::nanoseconds delay, std::function<void()> task);

}  // namespace shoal
