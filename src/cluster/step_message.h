#pragma once

#include <optional>
#include <vector>

#include "cluster/connection.h"
#include "exec/parcel.h"

namespace shoal {

// From the master: run your part of this plan. `seat` is the task's place among the master's peers.
struct StepOrder {
  uint32_t plan = 0;
  uint32_t seat = 0;
  bool trace = false;
};
SHOAL_FIELDS(StepOrder, self.plan, self.seat, self.trace)

// To the master: my part has ended.
struct StepReport {
  uint32_t seat = 0;
  Status status;
  std::vector<NodeStats> stats;
};
SHOAL_FIELDS(StepReport, self.seat, self.status, self.stats)

// All that one task has to tell another about a step at one moment. A short step is one of these
// out, with the order and the inputs, and one back, with the outputs and the report.
struct StepMessage {
  static StepMessage Read(Decoder& message, Connection& from);

  StepId id;
  std::optional<StepOrder> order;
  std::vector<Parcel> parcels;
  std::optional<StepReport> report;
};

// Builds a StepMessage's frame a piece at a time.
class StepMessageWriter {
 public:
  bool IsEmpty() const { return frame_.header.empty(); }
  // Call it first.
  void Begin(StepId id);
  void Add(const StepOrder& order);
  void Add(Parcel parcel);
  void Add(const StepReport& report);
  Frame Take() { return std::exchange(frame_, {}); }

 private:
  Frame frame_;
};

}  // namespace shoal
