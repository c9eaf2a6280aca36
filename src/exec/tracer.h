#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "exec/program.h"
#include "shoal/run_options.h"

namespace shoal {

// When and where a node began to run.
struct TraceStart {
  static TraceStart Now();

  int64_t nanos = 0;
  uint32_t thread_id = 0;
};

int64_t UnixNanos();

// Collects one task's step stats. Not thread-safe.
class Tracer {
 public:
  explicit Tracer(const Program& program) : program_(program) {}

  // The nodes that the planner added are left out.
  void AddRun(uint32_t instruction, TraceStart start, int64_t end_nanos,
              std::span<const Token> outputs);
  void AddTransfer(uint32_t recv, int64_t sent_nanos, const Token& value);

  std::vector<NodeStats> Take() { return std::move(stats_); }

 private:
  const Program& program_;
  std::vector<NodeStats> stats_;
};

}  // namespace shoal
