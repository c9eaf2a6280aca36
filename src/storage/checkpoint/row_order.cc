#include "storage/checkpoint/row_order.h"

#include <vector>

#include "base/errors.h"
#include "io/file_system.h"
#include "shoal/checkpoint.h"
#include "storage/checkpoint/restore.h"

namespace shoal {
namespace {

// Whether a shorter name in `name` is that of a tensor with the same shape.
bool IsNamedAfterAnother(const CheckpointIndex& index, const std::string& name) {
  for (size_t end = name.find('/'); end != std::string::npos; end = name.find('/', end + 1)) {
    const auto other = index.entries.find(name.substr(0, end));
    if (other != index.entries.end() && other->second.shape == index.entries.at(name).shape) {
      return true;
    }
  }
  return false;
}

// A slot that was made inside a variable scope has that scope in front once more.
bool IsSlotOf(const CheckpointIndex& index, const std::string& name, const std::string& table) {
  if (IsSliceKey(name) || index.entries.at(name).shape != index.entries.at(table).shape) {
    return false;
  }
  if (name.starts_with(table + "/")) return true;
  const size_t repeat = name.find("/" + table + "/");
  return repeat != std::string::npos && !IsNamedAfterAnother(index, name);
}

}  // namespace

std::vector<std::string> RecordRowOrder(const std::string& prefix, const std::string& table,
                                        std::optional<int64_t> mod_shards) {
  const std::string local = ResolvePath(prefix).ValueOrThrow();
  // A save that replaced the checkpoint meanwhile would get the old index.
  const DirectoryLock lock(DirName(local));
  CheckpointIndex index = StoredCheckpoint::OpenAlone(prefix).ValueOrThrow().index();
  if (index.link.number > 0) {
    throw Error(InvalidArgument("'", prefix, "' is a delta; record the order in its checkpoint"));
  }
  if (IsSliceKey(table) || !index.entries.contains(table)) {
    throw Error(NotFound("the checkpoint '", prefix, "' has no tensor '", table, "'"));
  }
  const std::optional<SavedRows> saved = FindSavedRows(index, table);
  const int64_t order = mod_shards.value_or(saved ? saved->num_parts : 1);
  if (!saved || !FitsRowOrder(saved->shape, order)) {
    throw Error(InvalidArgument("'", table, "' has the shape ", index.entries.at(table).shape,
                                ", so it cannot have been in ", order, " shards"));
  }
  std::vector<std::string> names;
  for (auto& [name, entry] : index.entries) {
    if (name != table && !IsSlotOf(index, name, table)) continue;
    entry.mod_shards = order;
    names.push_back(name);
  }
  ReplaceFile(IndexPath(local), index.Encode().ValueOrThrow()).ThrowIfError();
  return names;
}

}  // namespace shoal
