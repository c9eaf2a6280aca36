#pragma once

#include <string>

#include "shoal/run_options.h"

namespace shoal {

struct TimelineOptions {
  // Draws an arrow for each transfer, from the node that made the tensor to its arrival.
  bool show_dataflow = true;
  // Plots the bytes of the step's tensors on each task. A tensor counts from the start of the node
  // that made it to the end of its last use.
  bool show_memory = false;
};

// A traced step (see RunOptions::trace) as JSON in Chrome's trace format, which Perfetto and
// chrome://tracing open. Each task has a lane. Times count from the start of the step's day in UTC.
std::string ChromeTrace(const RunMetadata& metadata, const TimelineOptions& options = {});

}  // namespace shoal
