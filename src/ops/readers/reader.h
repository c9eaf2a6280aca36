#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/guarded.h"
#include "kernel/kernel.h"
#include "kernel/resource.h"
#include "ops/readers/reader_format.h"
#include "state/queue.h"

namespace shoal {

// Takes the names of files from a queue, and hands out their records in order. Thread-safe.
//
// It reads a block at a time, on a file thread, so most reads wait for nothing. The others wait in
// a line and hold no thread. A record leaves the reader only for a read that is sure to succeed.
class ReaderResource final : public Resource {
 public:
  static constexpr std::string_view kKind = "reader";

  struct Progress {
    int64_t records = 0;
    int64_t files = 0;
  };

  explicit ReaderResource(ReaderFormat format) : format_(std::move(format)) {}

  const ReaderFormat& format() const { return format_; }
  Progress progress() const { return state_.Lock()->progress; }
  Facts Describe() const override;

  // The rest of a kernel, whose outputs are keys and records: scalars without a `limit`, and else
  // vectors of at least one, all from one file. A file that fails is left once that is reported.
  // `names` must hold one string for each element.
  Status Read(KernelContext& context, QueueResource& names, std::optional<int64_t> limit);
  // Forgets the file that it is in.
  void Reset(Progress progress);

 private:
  class NameFetch;

  struct Request {
    std::optional<int64_t> limit;
    std::shared_ptr<QueueResource> names;
    std::shared_ptr<const FilePolicy> files;
    uint64_t ticket = 0;
    std::shared_ptr<Resumption> resumption;
    // The ticket of its wait for a name, or 0. Only the end of that wait may end it then.
    uint64_t fetch = 0;
    bool is_cancelled = false;
    std::function<void()> cancel_fetch;
    MemoryCharge charge;
  };
  struct OpenFile {
    std::string name;
    // Null until it is opened, and while a file thread has it.
    ReaderFormat::Source source;
    std::deque<Tensor> runs;
    int64_t buffered = 0;
    // That of the first record in `runs`.
    int64_t position = 0;
    // What follows `runs`, if no more records do: OK for the end of the file.
    std::optional<Status> ending;
  };
  struct State {
    std::optional<OpenFile> file;
    Progress progress;
    std::list<Request> line;
    // Whether a name or a block is on its way.
    bool is_waiting = false;
    uint64_t last_ticket = 0;
  };
  using Outputs = Result<std::vector<Tensor>>;

  void Clear() override { Reset({}); }
  std::shared_ptr<ReaderResource> Self();

  // Empty if the read has to wait.
  std::optional<Outputs> TryToTake(State& state, std::optional<int64_t> limit) const;
  Outputs TakeRecords(OpenFile& file, int64_t count, bool as_scalars) const;

  // These run with no lock held.
  void ServeLine();
  void Cancel(uint64_t ticket);
  void FetchName(QueueResource& names, uint64_t ticket, std::shared_ptr<Resumption> read);
  void AcceptName(const Result<Tensor>& name);
  void ReadBlock(const FilePolicy* files);

  const ReaderFormat format_;
  Guarded<State> state_;
  // A block that was read before the last reset is dropped.
  std::atomic<uint64_t> resets_ = 0;
};

}  // namespace shoal
