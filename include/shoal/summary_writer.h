#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "shoal/graph_def.h"
#include "shoal/status.h"

namespace shoal {

// Writes an event file that TensorBoard reads. Each event is in the file when its call returns, so
// a kill loses none. Copies share the file, and so does a forked child. Thread-safe.
//
// An event that the file cannot take, as on a full disk, is no error: it waits in memory, and is
// tried again with the next one, at Flush and when the last copy goes. Beyond 64 MiB of those, new
// ones are dropped. The log tells of both. Other failures are thrown as Error.
class SummaryWriter {
 public:
  // Starts a new file "events.out.tfevents.<time>.<host><suffix>", creating `directory` if need be.
  explicit SummaryWriter(const std::string& directory, const std::string& suffix = "");

  // Empty while the disk is too full to start the file.
  std::string path() const;

  void AddScalar(const std::string& tag, float value, int64_t step) const;
  // `summary` is what an op such as ScalarSummary or MergeSummary gave.
  void AddSummary(std::string_view summary, int64_t step) const;
  void AddGraph(const GraphDef& graph) const;
  // A serialised Event message.
  void AddEvent(std::string_view event) const;
  // Puts the events so far on the disk or in the store, and says whether it could.
  bool Flush() const;
  // The same, but it throws if it could not.
  void Sync() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace shoal
