#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "graph/op_schema.h"
#include "shoal/status.h"
#include "storage/checkpoint/staging.h"

namespace shoal::saved_model {

// A SavedModel that is being written, under a temporary name that servers pass over. It appears
// whole and durable when it is published, and leaves nothing behind if it is dropped before that.
// What a kill leaves is removed by the next export beside it. Not thread-safe.
class PendingExport {
 public:
  // One that is to be `directory`. Fails with kAlreadyExists unless that is absent or empty.
  static Result<PendingExport> Create(const std::string& directory);
  // One that is to be a folder in `base`, named by the Unix second or, if recent exports have
  // taken that, by the number after theirs.
  static Result<PendingExport> CreateVersion(const std::string& base);

  // Where to save the checkpoint.
  std::string variables_prefix() const;
  // Copies the file, and returns its name among the assets: its own, with a number added if
  // another file has that.
  Result<std::string> AddAsset(const std::string& source) const;
  // Copies the file to "assets.extra/<name>".
  Status AddExtraAsset(const std::string& name, const std::string& source) const;

  // Writes `model`, which is a SavedModel message, and returns the export's directory. Fails with
  // kInvalidArgument if the model has an op of Shoal's own. From then on, calls change the
  // published export, a file at a time.
  Result<std::string> Publish(std::string_view model, bool as_text, const OpCatalog& ops);
  // Removes the files now, unless they have been published. Nothing may be called after that.
  void Discard() { staging_.reset(); }

 private:
  PendingExport(std::string target, bool is_version, StagingDirectory staging);

  Result<std::string> MoveToTarget() const;

  // The export's directory or, for a version, the base.
  std::string target_;
  bool is_version_;
  // Empty once published or discarded.
  std::optional<StagingDirectory> staging_;
  // Where the files are now.
  std::string directory_;
};

}  // namespace shoal::saved_model
