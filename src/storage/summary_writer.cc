#include "shoal/summary_writer.h"

#include <mutex>

#include "base/errors.h"
#include "shoal/_wire/summary.pb.h"
#include "shoal/tensor.h"
#include "storage/file_system.h"
#include "storage/records.h"
#include "storage/summaries.h"
#include "storage/wall_clock.h"
#include "wire/encoding.h"
#include "wire/messages.h"

namespace shoal {
namespace {

Result<File> CreateEventFile(const std::string& directory, const std::string& suffix) {
  SHOAL_ASSIGN_OR_RETURN(const std::string local, LocalPath(directory));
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
  explicit State(File file) : records(std::move(file)) {}

  std::mutex mutex;
  RecordWriter records;
};

SummaryWriter::SummaryWriter(const std::string& directory, const std::string& suffix)
    : state_(std::make_shared<State>(CreateEventFile(directory, suffix).ValueOrThrow())) {
  wire::Event event;
  event.set_file_version("brain.Event:2");
  AddEvent(Stamped(event));
}

const std::string& SummaryWriter::path() const { return state_->records.path(); }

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
  const std::lock_guard lock(state_->mutex);
  state_->records.Write(event).ThrowIfError();
}

void SummaryWriter::Sync() const { state_->records.Sync().ThrowIfError(); }

}  // namespace shoal
