#include "storage/checkpoint/save_sequence.h"

#include <absl/cleanup/cleanup.h>

#include "base/errors.h"
#include "base/random.h"
#include "io/file_system.h"
#include "storage/checkpoint/checkpoint_writer.h"
#include "storage/checkpoint/delta_files.h"
#include "storage/checkpoint/staging.h"
#include "storage/checkpoint/stored_checkpoint.h"

namespace shoal {

void SaveCheckpoint(const SaveRequest& request, FunctionRef<void(const std::string&)> write) {
  const std::string prefix = ResolvePath(request.prefix).ValueOrThrow();
  const std::string directory = DirName(prefix);
  MakeDirectory(directory).ThrowIfError();
  // First, because the leftovers may be what fills the disk.
  RemoveLeftovers(directory);
  {
    StagingDirectory staging = StagingDirectory::Create(prefix).ValueOrThrow();
    const std::string staged = JoinPath(staging.path(), "part");
    write(staged);
    if (!CheckpointExists(staged)) {
      throw Error(NotFound("the session's task wrote the checkpoint '", request.prefix,
                           "', but host ", HostName(),
                           " cannot see it, and so could never restore it. The tasks and their "
                           "client must see '",
                           JoinPath(directory, ""), "' on one shared file system"));
    }
    MergeCheckpoints({staged}, prefix, /*remove_directories=*/false, request.row_orders,
                     request.link)
        .ThrowIfError();
    if (const std::string meta_graph = staged + ".meta"; PathExists(meta_graph)) {
      RenameFile(meta_graph, StrCat(prefix, ".", request.meta_graph_suffix)).ThrowIfError();
      SyncDirectory(directory).ThrowIfError();
    }
    if (request.link.number == 0) RemoveDeltas(prefix).ThrowIfError();
    staging.Finish();
  }
  if (request.history != nullptr) {
    request.history->Record(request.prefix, request.state_file, request.meta_graph_suffix);
  }
}

void ChainWriter::SaveFull(SaveRequest request, Mark mark,
                           FunctionRef<void(const std::string&)> write) {
  request.link.mark = request.link.first_mark = RandomId();
  mark(request.link.mark);
  SaveCheckpoint(request, write);
  *end_.Lock() = {request.prefix, request.link};
}

std::string ChainWriter::SaveDelta(WriteChanges write) {
  // A signal handler may get here during a delta of its own thread, so this cannot wait.
  if (is_saving_delta_.exchange(true)) throw Error(Aborted("another delta is being saved"));
  const absl::Cleanup done = [this] { is_saving_delta_ = false; };
  const End end = *end_.Lock();
  if (end.link.mark == 0) {
    throw Error(FailedPrecondition("a delta needs a full checkpoint by the same Saver to follow"));
  }
  const Result<StoredCheckpoint> full = StoredCheckpoint::OpenAlone(end.full_prefix);
  if (!full.ok() || full->index().link.mark != end.link.first_mark) {
    throw Error(FailedPrecondition("the checkpoint '", end.full_prefix,
                                   "' has been removed or replaced, so no delta can follow it"));
  }
  const ChainLink link = {end.link.number + 1, RandomId(), end.link.first_mark, end.link.mark};
  std::string prefix = DeltaPrefix(end.full_prefix, link.number);
  SaveCheckpoint({.prefix = prefix, .link = link},
                 [&](const std::string& staged) { write(staged, link.previous_mark, link.mark); });
  if (const auto now = end_.Lock(); now->link.mark == end.link.mark) now->link = link;
  return prefix;
}

}  // namespace shoal
