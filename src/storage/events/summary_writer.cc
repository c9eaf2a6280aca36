#include "shoal/summary_writer.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <optional>

#include "base/errors.h"
#include "base/log.h"
#include "base/per_process.h"
#include "base/threads.h"
#include "io/file_system.h"
#include "io/object_store.h"
#include "io/records.h"
#include "io/wall_clock.h"
#include "shoal/_wire/summary.pb.h"
#include "shoal/tensor.h"
#include "storage/events/summaries.h"
#include "wire/encoding.h"
#include "wire/messages.h"

namespace shoal {
namespace {

constexpr size_t kMaxWaitingBytes = size_t{64} << 20;
constexpr int64_t kUploadPeriodNanos = 10'000'000'000;

// Guards every writer. A forked child gets a new one, which no vanished thread holds.
struct EventFileMutex : std::mutex {};

Result<File> CreateEventFile(const std::string& directory, const std::string& suffix) {
  SHOAL_ASSIGN_OR_RETURN(const std::string local, ResolvePath(directory));
  SHOAL_RETURN_IF_ERROR(MakeDirectories(local));
  // TensorBoard reads files in name order, so a name that is taken moves on to the next second.
  for (auto second = static_cast<int64_t>(UnixSeconds());; ++second) {
    const std::string name = StrCat("events.out.tfevents.", second, ".", HostName(), suffix);
    Result<File> file = File::Create(JoinPath(local, name));
    if (file.status().code() != Code::kAlreadyExists) return file;
  }
}

std::string Stamped(wire::Event& event) {
  event.set_wall_time(UnixSeconds());
  return Serialize(event).ValueOrThrow();
}

}  // namespace

struct SummaryWriter::State {
  State(std::string directory, std::string suffix)
      : directory(std::move(directory)), suffix(std::move(suffix)) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    if (const Status status = WriteWaiting(IsObjectPath(directory)); !status.ok()) {
      Log(LogLevel::kError, waiting.size() + dropped + (IsObjectPath(directory) ? unsynced : 0),
          " events are lost: ", status.message());
    }
  }

  // What waited at a fork is the parent's to write.
  void ForgetParentsEvents() {
    if (generation == ForkGeneration()) return;
    generation = ForkGeneration();
    waiting.clear();
    waiting_bytes = 0;
    dropped = 0;
    unsynced = 0;
  }

  Status StartFile() {
    SHOAL_ASSIGN_OR_RETURN(File file, CreateEventFile(directory, suffix));
    records.emplace(std::move(file));
    wire::Event event;
    event.set_file_version("brain.Event:2");
    waiting_bytes += waiting.emplace_front(Stamped(event)).size();
    return OkStatus();
  }

  Status WriteWaiting(bool syncs) {
    ForgetParentsEvents();
    if (!records && !waiting.empty()) SHOAL_RETURN_IF_ERROR(StartFile());
    for (; !waiting.empty(); waiting.pop_front()) {
      SHOAL_RETURN_IF_ERROR(records->Write(waiting.front()));
      waiting_bytes -= waiting.front().size();
      ++unsynced;
    }
    const bool is_due = IsObjectPath(directory) && NowNanos() > next_upload_nanos;
    return unsynced > 0 && (syncs || is_due) ? Sync() : OkStatus();
  }

  // An object is uploaded whole each time, which may take a twentieth of the time at most.
  Status Sync() {
    const int64_t start = NowNanos();
    Status status = records->Sync();
    next_upload_nanos = NowNanos() + std::max(kUploadPeriodNanos, 20 * (NowNanos() - start));
    if (status.ok()) unsynced = 0;
    return status;
  }

  // Logs only when writing stops working, and when it works again.
  Status WriteAndReport(bool syncs) {
    Status status = WriteWaiting(syncs);
    if (!status.ok() && !is_failing) {
      Log(LogLevel::kWarning,
          "events wait in memory until their file takes them again: ", status.message());
    } else if (status.ok() && is_failing) {
      Log(dropped == 0 ? LogLevel::kInfo : LogLevel::kError, "the event file in '", directory,
          "' takes events again; ", dropped, " were lost");
      dropped = 0;
    }
    is_failing = !status.ok();
    return status;
  }

  const std::string directory;
  const std::string suffix;
  std::optional<RecordWriter> records;
  std::deque<std::string> waiting;
  size_t waiting_bytes = 0;
  size_t dropped = 0;
  size_t unsynced = 0;
  int64_t next_upload_nanos = 0;
  bool is_failing = false;
  uint32_t generation = ForkGeneration();
};

SummaryWriter::SummaryWriter(const std::string& directory, const std::string& suffix)
    : state_(std::make_shared<State>(directory, suffix)) {
  const Status started = state_->StartFile();
  if (started.code() != Code::kResourceExhausted) started.ThrowIfError();
  state_->WriteAndReport(/*syncs=*/false).IgnoreError();
}

std::string SummaryWriter::path() const {
  const std::lock_guard lock(PerProcess<EventFileMutex>());
  return state_->records ? state_->records->path() : "";
}

void SummaryWriter::AddScalar(const std::string& tag, float value, int64_t step) const {
  AddSummary(SummarizeScalars(Tensor::Scalar(tag).strings(), {&value, 1}).ValueOrThrow(), step);
}

void SummaryWriter::AddSummary(std::string_view summary, int64_t step) const {
  wire::Event event;
  event.set_step(step);
  Parse(summary, *event.mutable_summary()).ThrowIfError();
  AddEvent(Stamped(event));
}

void SummaryWriter::AddGraph(const GraphDef& graph) const {
  wire::Event event;
  event.set_graph_def(EncodeGraphDef(graph).ValueOrThrow());
  AddEvent(Stamped(event));
}

void SummaryWriter::AddEvent(std::string_view event) const {
  const std::lock_guard lock(PerProcess<EventFileMutex>());
  State& state = *state_;
  state.ForgetParentsEvents();
  state.waiting_bytes += state.waiting.emplace_back(event).size();
  if (state.WriteAndReport(/*syncs=*/false).ok() || state.waiting_bytes <= kMaxWaitingBytes) return;
  state.waiting_bytes -= event.size();
  state.waiting.pop_back();
  if (state.dropped++ == 0) {
    Log(LogLevel::kError, "too many events wait for '", state.directory, "'; new ones are lost");
  }
}

bool SummaryWriter::Flush() const {
  const std::lock_guard lock(PerProcess<EventFileMutex>());
  return state_->WriteAndReport(/*syncs=*/true).ok();
}

void SummaryWriter::Sync() const {
  const std::lock_guard lock(PerProcess<EventFileMutex>());
  state_->WriteAndReport(/*syncs=*/true).ThrowIfError();
}

}  // namespace shoal
