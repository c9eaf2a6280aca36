#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "shoal/graph_def.h"
#include "shoal/status.h"

namespace shoal {

// Writes an event file that TensorBoard reads. Each event is in the file when its call returns, so
// a kill loses none. Copies share the file. Thread-safe. Failures are thrown as Error.
class SummaryWriter {
 public:
  // Starts a new file "events.out.tfevents.<time>.<host><suffix>", creating `directory` if need be.
  explicit SummaryWriter(const std::string& directory, const std::string& suffix = "");

  const std::string& path() const;

  void AddScalar(const std::string& tag, float value, int64_t step) const;
  // `summary` is what an op such as ScalarSummary or MergeSummary gave.
  void AddSummary(std::string_view summary, int64_t step) const;
  void AddGraph(const GraphDef& graph) const;
  // A serialised Event message.
  void AddEvent(std::string_view event) const;
  // Makes the events so far survive a power cut too.
  void Sync() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace shoal
