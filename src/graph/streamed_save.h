#pragma once

#include <string_view>

// The ops of which plan/stream_saves.h makes a save that reads other tasks' variables.
namespace shoal {

// ReadVariableOp, but that it passes on the variable for its consumer to read.
inline constexpr std::string_view kDeferredReadOp = "_DeferredRead";
// LookupTableExportV2, but that it gives the values as a resource, for its consumer to save.
inline constexpr std::string_view kDeferredExportOp = "_DeferredExport";
// That resource's kind.
inline constexpr std::string_view kDeferredExportKind = "export";
// On the task that writes. The first is SaveV2 for only some of the tensors, and leaves the file
// open.
inline constexpr std::string_view kBeginSaveOp = "_BeginSave";
inline constexpr std::string_view kWritePiecesOp = "_WritePieces";
inline constexpr std::string_view kFinishSaveOp = "_FinishSave";
// On a task that holds variables.
inline constexpr std::string_view kOpenSnapshotOp = "_OpenSnapshot";
inline constexpr std::string_view kReadPiecesOp = "_ReadPieces";

// The inputs of SaveV2. RestoreV2 has the first three too.
struct CheckpointInput {
  static constexpr int kPrefix = 0;
  static constexpr int kNames = 1;
  static constexpr int kSlices = 2;
  static constexpr int kFirstTensor = 3;
};

}  // namespace shoal
