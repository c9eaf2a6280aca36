#include "storage/checkpoint/delta_files.h"

#include <algorithm>
#include <charconv>

#include "base/errors.h"
#include "io/file_system.h"
#include "shoal/checkpoint.h"
#include "storage/checkpoint/checkpoint_index.h"
#include "storage/checkpoint/stored_checkpoint.h"

namespace shoal {
namespace {

constexpr std::string_view kDeltaInfix = ".delta-";

struct DeltaFile {
  auto operator<=>(const DeltaFile& other) const = default;

  int64_t number = 0;
  bool is_index = false;
  std::string path;
};

// The index and data files of a checkpoint's deltas, in order. Each index follows its data.
Result<std::vector<DeltaFile>> ListDeltaFiles(const std::string& full) {
  SHOAL_ASSIGN_OR_RETURN(const std::vector<std::string> names, ListDirectory(DirName(full)));
  const std::string base = BaseName(full);
  const std::string start = StrCat(base, kDeltaInfix);
  std::vector<DeltaFile> files;
  for (const std::string& name : names) {
    if (!name.starts_with(start)) continue;
    int64_t number = 0;
    std::from_chars(name.data() + start.size(), name.data() + name.size(), number);
    const std::string delta = DeltaPrefix(base, number);
    const bool is_index = name == IndexPath(delta);
    if (number > 0 && (is_index || IsDataFileOf(delta, name))) {
      files.push_back({number, is_index, full + name.substr(base.size())});
    }
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace

std::string DeltaPrefix(std::string_view full, int64_t number) {
  return StrCat(full, kDeltaInfix, number);
}

Result<std::vector<int64_t>> ListDeltaNumbers(const std::string& full) {
  SHOAL_ASSIGN_OR_RETURN(const std::vector<DeltaFile> files, ListDeltaFiles(full));
  std::vector<int64_t> numbers;
  for (const DeltaFile& file : files) {
    if (file.is_index) numbers.push_back(file.number);
  }
  return numbers;
}

Status RemoveDeltas(const std::string& full) {
  SHOAL_ASSIGN_OR_RETURN(const std::vector<DeltaFile> files, ListDeltaFiles(full));
  for (auto file = files.rbegin(); file != files.rend(); ++file) {
    SHOAL_RETURN_IF_ERROR(RemovePath(file->path));
  }
  return OkStatus();
}

std::string ChangedValuesName(std::string_view name, std::string_view slice) {
  return StrCat(name, "-sparse_incr_values", slice.empty() ? "" : ":", slice);
}

std::string ChangedRowsName(std::string_view name, std::string_view slice) {
  return StrCat(name, "-sparse_incr_keys", slice.empty() ? "" : ":", slice);
}

std::vector<std::string> ListDeltas(const std::string& prefix) {
  const StoredCheckpoint full = StoredCheckpoint::OpenAlone(prefix).ValueOrThrow();
  std::vector<std::string> deltas;
  if (full.index().link.mark == 0 || full.index().link.number != 0) return deltas;
  for (const int64_t number : ListDeltaNumbers(full.prefix()).ValueOrThrow()) {
    deltas.push_back(DeltaPrefix(prefix, number));
  }
  // A kill may have left those of an earlier checkpoint of this name. A damaged one is listed.
  for (const std::string& delta : deltas) {
    const Result<StoredCheckpoint> opened = StoredCheckpoint::OpenAlone(delta);
    if (!opened.ok()) continue;
    if (opened->index().link.first_mark != full.index().link.mark) return {};
    break;
  }
  return deltas;
}

std::string WithLatestDelta(const std::string& prefix) {
  const std::vector<std::string> deltas = ListDeltas(prefix);
  return deltas.empty() ? prefix : deltas.back();
}

}  // namespace shoal
