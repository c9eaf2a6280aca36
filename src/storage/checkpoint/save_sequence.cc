#include "storage/checkpoint/save_sequence.h"

#include "base/errors.h"
#include "io/file_system.h"
#include "storage/checkpoint/checkpoint_writer.h"
#include "storage/checkpoint/staging.h"

namespace shoal {

void SaveCheckpoint(const SaveRequest& request, FunctionRef<void(const std::string&)> write) {
  const std::string prefix = LocalPath(request.prefix).ValueOrThrow();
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
    MergeCheckpoints({staged}, prefix, /*remove_directories=*/false, request.row_orders)
        .ThrowIfError();
    if (const std::string meta_graph = staged + ".meta"; PathExists(meta_graph)) {
      RenameFile(meta_graph, StrCat(prefix, ".", request.meta_graph_suffix)).ThrowIfError();
      SyncDirectory(directory).ThrowIfError();
    }
    staging.Finish();
  }
  if (request.history != nullptr) {
    request.history->Record(request.prefix, request.state_file, request.meta_graph_suffix);
  }
}

}  // namespace shoal
