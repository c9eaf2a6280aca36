#pragma once

#include <functional>

namespace shoal {

// Runs a task that calls the program's own code, which may wait for anything, even for a step. Such
// tasks have threads of their own, which start when they are needed.
void ScheduleCallback(std::function<void()> task);

}  // namespace shoal
