#include "storage/saved_model/pending_export.h"

#include <absl/strings/numbers.h>

#include <algorithm>

#include "base/errors.h"
#include "io/file.h"
#include "io/file_system.h"
#include "io/wall_clock.h"
#include "storage/saved_model/layout.h"
#include "storage/saved_model/model_file.h"
#include "wire/messages.h"

namespace shoal::saved_model {
namespace {

// A link would not do: the source may later be rewritten in place.
Status CopyFile(const std::string& from, const std::string& to) {
  constexpr uint64_t kPieceBytes = 1 << 20;
  SHOAL_ASSIGN_OR_RETURN(const File source, File::OpenForReading(from));
  SHOAL_ASSIGN_OR_RETURN(const uint64_t size, source.Size());
  SHOAL_RETURN_IF_ERROR(MakeDirectories(DirName(to)));
  SHOAL_ASSIGN_OR_RETURN(PendingFile copy, PendingFile::Create(to));
  std::string piece;
  for (uint64_t offset = 0; offset < size; offset += piece.size()) {
    piece.resize(std::min(kPieceBytes, size - offset));
    SHOAL_RETURN_IF_ERROR(source.ReadAt(offset, piece.data(), piece.size()));
    SHOAL_RETURN_IF_ERROR(copy.Append(piece));
  }
  SHOAL_RETURN_IF_ERROR(copy.Seal());
  return copy.Publish();
}

Result<bool> HaveSameContents(const std::string& a, const std::string& b) {
  SHOAL_ASSIGN_OR_RETURN(const FileInfo first, StatPath(a));
  SHOAL_ASSIGN_OR_RETURN(const FileInfo second, StatPath(b));
  if (first.size != second.size) return false;
  SHOAL_ASSIGN_OR_RETURN(const std::string first_contents, ReadWholeFile(a));
  SHOAL_ASSIGN_OR_RETURN(const std::string second_contents, ReadWholeFile(b));
  return first_contents == second_contents;
}

Status CheckOpsAreTensorFlows(const google::protobuf::RepeatedPtrField<wire::NodeDef>& nodes,
                              const OpCatalog& ops) {
  for (const wire::NodeDef& node : nodes) {
    const OpSchema* schema = ops.FindSchema(node.op());
    if (schema == nullptr || schema->origin == OpOrigin::kTensorFlow) continue;
    return InvalidArgument("node '", node.name(), "' cannot be exported: TensorFlow lacks its op ",
                           node.op());
  }
  return OkStatus();
}

Result<std::string> CheckedModelFile(std::string_view bytes, bool as_text, const OpCatalog& ops) {
  wire::SavedModel model;
  SHOAL_RETURN_IF_ERROR(Parse(bytes, model));
  for (const wire::MetaGraphDef& meta_graph : model.meta_graphs()) {
    SHOAL_RETURN_IF_ERROR(CheckOpsAreTensorFlows(meta_graph.graph_def().node(), ops));
    for (const wire::FunctionDef& function : meta_graph.graph_def().library().function()) {
      SHOAL_RETURN_IF_ERROR(CheckOpsAreTensorFlows(function.node_def(), ops));
    }
  }
  return EncodeModelFile(model, as_text);
}

// Exports in quick succession run ahead of the clock, and a newer one must still have the higher
// number after older ones have been removed. A number far ahead is not a time.
Result<int64_t> NextVersion(const std::string& base) {
  constexpr int64_t kMaxLead = int64_t{24} * 3600;
  const auto now = static_cast<int64_t>(UnixSeconds());
  SHOAL_ASSIGN_OR_RETURN(const std::vector<std::string> names, ListDirectory(base));
  int64_t next = now;
  for (const std::string& name : names) {
    int64_t taken = 0;
    if (absl::SimpleAtoi(name, &taken) && taken < now + kMaxLead) next = std::max(next, taken + 1);
  }
  return next;
}

Result<std::string> MoveToNextVersion(const std::string& from, const std::string& base) {
  SHOAL_ASSIGN_OR_RETURN(int64_t version, NextVersion(base));
  for (;; ++version) {
    std::string path = JoinPath(base, StrCat(version));
    const Status moved = RenameFile(from, path);
    if (moved.ok()) return path;
    // Otherwise another exporter has just taken the number.
    if (!PathExists(path)) return moved;
  }
}

// The model file goes last: until then, the folder is no SavedModel.
Status MoveContents(const std::string& from, const std::string& to) {
  SHOAL_ASSIGN_OR_RETURN(std::vector<std::string> names, ListDirectory(from));
  std::stable_partition(names.begin(), names.end(), [](const std::string& name) {
    return name != kBinaryFile && name != kTextFile;
  });
  for (const std::string& name : names) {
    SHOAL_RETURN_IF_ERROR(RenameFile(JoinPath(from, name), JoinPath(to, name)));
    SHOAL_RETURN_IF_ERROR(SyncDirectory(to));
  }
  return OkStatus();
}

// In a directory that exists, since its parent may be read-only or on another file system.
Result<StagingDirectory> StageIn(const std::string& directory, std::string_view name) {
  SHOAL_RETURN_IF_ERROR(MakeDirectories(directory));
  RemoveLeftovers(directory);
  SHOAL_ASSIGN_OR_RETURN(auto staging, StagingDirectory::Create(JoinPath(directory, name)));
  // No checkpoint is being written under that name.
  staging.Finish();
  SHOAL_RETURN_IF_ERROR(MakeDirectory(JoinPath(staging.path(), "model")));
  return staging;
}

}  // namespace

PendingExport::PendingExport(std::string target, bool is_version, StagingDirectory staging)
    : target_(std::move(target)),
      is_version_(is_version),
      staging_(std::move(staging)),
      directory_(JoinPath(staging_->path(), "model")) {}

Result<PendingExport> PendingExport::Create(const std::string& directory) {
  SHOAL_ASSIGN_OR_RETURN(std::string target, ResolvePath(directory));
  while (target.size() > 1 && target.ends_with('/')) target.pop_back();
  if (target.empty()) return InvalidArgument("the export directory has no name");
  const bool exists = PathExists(target);
  if (exists) {
    RemoveLeftovers(target);
    const Result<std::vector<std::string>> names = ListDirectory(target);
    if (!names.ok() || !names->empty()) {
      return AlreadyExists("the export directory '", directory,
                           "' already exists, and is not empty: remove it, or choose another");
    }
  }
  SHOAL_ASSIGN_OR_RETURN(auto staging, StageIn(exists ? target : DirName(target), "export"));
  return PendingExport(std::move(target), false, std::move(staging));
}

Result<PendingExport> PendingExport::CreateVersion(const std::string& base) {
  SHOAL_ASSIGN_OR_RETURN(std::string target, ResolvePath(base));
  SHOAL_ASSIGN_OR_RETURN(auto staging, StageIn(target, "export"));
  return PendingExport(std::move(target), true, std::move(staging));
}

std::string PendingExport::variables_prefix() const {
  return JoinPath(directory_, kVariablesPrefix);
}

Result<std::string> PendingExport::AddAsset(const std::string& source) const {
  SHOAL_ASSIGN_OR_RETURN(const std::string local, ResolvePath(source));
  const std::string own_name = BaseName(local);
  if (IsDirectory(local)) return InvalidArgument("the asset '", source, "' is not a file");
  for (int number = 0;; ++number) {
    std::string name = number == 0 ? own_name : StrCat(own_name, "_", number);
    const std::string path = JoinPath(JoinPath(directory_, kAssetsFolder), name);
    if (!PathExists(path)) {
      SHOAL_RETURN_IF_ERROR(CopyFile(local, path));
      return name;
    }
    SHOAL_ASSIGN_OR_RETURN(const bool is_there, HaveSameContents(local, path));
    if (is_there) return name;
  }
}

Status PendingExport::AddExtraAsset(const std::string& name, const std::string& source) const {
  if (!StaysInFolder(name)) {
    return InvalidArgument("the extra asset '", name, "' would not be in ", kExtraAssetsFolder);
  }
  SHOAL_ASSIGN_OR_RETURN(const std::string local, ResolvePath(source));
  return CopyFile(local, JoinPath(JoinPath(directory_, kExtraAssetsFolder), name));
}

Result<std::string> PendingExport::Publish(std::string_view model, bool as_text,
                                           const OpCatalog& ops) {
  SHOAL_ASSIGN_OR_RETURN(const std::string contents, CheckedModelFile(model, as_text, ops));
  SHOAL_RETURN_IF_ERROR(MakeDirectory(DirName(variables_prefix())));
  SHOAL_RETURN_IF_ERROR(
      ReplaceFile(JoinPath(directory_, as_text ? kTextFile : kBinaryFile), contents));
  if (!staging_) return directory_;
  SHOAL_ASSIGN_OR_RETURN(directory_, MoveToTarget());
  staging_.reset();
  SHOAL_RETURN_IF_ERROR(SyncDirectory(DirName(directory_)));
  return directory_;
}

Result<std::string> PendingExport::MoveToTarget() const {
  if (is_version_) return MoveToNextVersion(directory_, target_);
  if (!PathExists(target_)) {
    SHOAL_RETURN_IF_ERROR(RenameFile(directory_, target_));
  } else if (FindModelFile(target_).ok()) {
    return AlreadyExists("another SavedModel has been written to '", target_, "' meanwhile");
  } else {
    // The folder may be a mount point, or hold files that the program has put there meanwhile.
    SHOAL_RETURN_IF_ERROR(MoveContents(directory_, target_));
  }
  return target_;
}

}  // namespace shoal::saved_model
