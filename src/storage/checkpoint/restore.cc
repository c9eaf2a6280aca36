#include "storage/checkpoint/restore.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "base/errors.h"
#include "shoal/half.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

constexpr std::string_view kOrderMark = " mod=";
constexpr int64_t kRowBlockBytes = int64_t{16} << 20;

using KeyedEntries = std::vector<std::pair<std::string, const IndexEntry*>>;

// Empty unless the checkpoint has all the keys that `name` stands for.
KeyedEntries EntriesOf(const CheckpointIndex& index, const std::string& name) {
  std::vector<std::string> keys = {name};
  if (!index.entries.contains(name)) keys = absl::StrSplit(name, '\n');
  KeyedEntries entries;
  for (std::string& key : keys) {
    const auto found = index.entries.find(key);
    if (found == index.entries.end() || IsSliceKey(key)) return {};
    entries.emplace_back(std::move(key), &found->second);
  }
  return entries;
}

int64_t RecordedOrder(const KeyedEntries& entries) {
  const int64_t order = entries.front().second->mod_shards;
  const auto agrees = [&](const auto& keyed) { return keyed.second->mod_shards == order; };
  return std::all_of(entries.begin(), entries.end(), agrees) ? order : kUnknownRowOrder;
}

Result<Tensor> ReadOne(const StoredCheckpoint& checkpoint, const TensorToRead& wanted) {
  SHOAL_ASSIGN_OR_RETURN(std::vector<Tensor> tensors, checkpoint.Read({&wanted, 1}));
  return std::move(tensors.front());
}

// Reads `slice` of the one tensor that the entries' slices make up.
Result<Tensor> ReadJoined(const StoredCheckpoint& checkpoint, const KeyedEntries& entries,
                          const SliceSpec& slice, DType dtype) {
  if (entries.size() == 1) return ReadOne(checkpoint, {entries.front().first, slice, dtype});
  const Region region = slice.Resolved();
  std::vector<TensorToRead> pieces;
  std::vector<Region> covered;
  int64_t missing = ShapeOfRegion(region).num_elements();
  for (const auto& [key, entry] : entries) {
    if (entry->shape != slice.full_shape) {
      return InvalidArgument("'", key, "' in checkpoint '", checkpoint.prefix(), "' has the shape ",
                             entry->shape, ", not ", slice.full_shape);
    }
    for (const Region& saved : entry->slices) {
      const std::optional<Region> shared = Intersect(*ResolveRegion(saved, entry->shape), region);
      if (!shared) continue;
      pieces.push_back({key, SliceSpec{slice.full_shape, *shared}, dtype});
      covered.push_back(*shared);
      missing -= ShapeOfRegion(*shared).num_elements();
    }
  }
  if (missing != 0 || AnyOverlap(covered)) {
    return InvalidArgument("the slices of '", entries.front().first, "' to '", entries.back().first,
                           "' in checkpoint '", checkpoint.prefix(), "' do not make up '", slice,
                           "'");
  }
  Tensor joined(dtype, ShapeOfRegion(region));
  for (const TensorToRead& piece : pieces) {
    SHOAL_ASSIGN_OR_RETURN(const Tensor value, ReadOne(checkpoint, piece));
    const SharedRuns runs(piece.slice->region, region);
    for (int64_t run = 0; run < runs.count(); ++run) {
      CopyElements(value, runs.StartInSource(run), joined, runs.StartInTarget(run), runs.length());
    }
  }
  return joined;
}

// The wanted parts of one table that have the same columns and the same new order.
struct RowMove {
  KeyedEntries entries;
  SliceSpec first_slice;
  DType dtype = DType::kInvalid;
  int64_t mod_shards = kUnknownRowOrder;
  // By their first rows.
  std::multimap<int64_t, Tensor*> parts;
};

Status MoveRows(const StoredCheckpoint& checkpoint, const RowMove& move) {
  const Shape& shape = move.first_slice.full_shape;
  const ModShards from = {shape.dim(0), RecordedOrder(move.entries)};
  const ModShards to = {shape.dim(0), move.mod_shards};
  const std::string& name = move.entries.front().first;
  if (!FitsRowOrder(shape, from.shards)) {
    return InvalidArgument("checkpoint '", checkpoint.prefix(),
                           "' does not record the order of the rows of '", name, "'");
  }
  int64_t end = 0;
  for (const auto& [start, part] : move.parts) {
    if (start < end) return InvalidArgument("the wanted slices of '", name, "' overlap");
    end = start + part->shape().dim(0);
  }

  Region block = move.first_slice.Resolved();
  const int64_t width = ShapeOfRegion(block).Product(1, shape.rank());
  if (width == 0) return OkStatus();
  // Strings can be read only as a whole slice.
  const int64_t block_rows =
      IsPlain(move.dtype)
          ? std::max<int64_t>(1, kRowBlockBytes / width / static_cast<int64_t>(SizeOf(move.dtype)))
          : from.rows;
  for (int64_t first = 0; first < from.rows; first += block_rows) {
    block[0] = {first, std::min(block_rows, from.rows - first)};
    SHOAL_ASSIGN_OR_RETURN(const Tensor rows,
                           ReadJoined(checkpoint, move.entries, {shape, block}, move.dtype));
    for (int64_t row = 0; row < block[0].length; ++row) {
      const int64_t position = to.PositionOf(from.IdAt(first + row));
      const auto after = move.parts.upper_bound(position);
      if (after == move.parts.begin()) continue;
      const auto& [start, part] = *std::prev(after);
      if (position - start >= part->shape().dim(0)) continue;
      CopyElements(rows, row * width, *part, (position - start) * width, width);
    }
  }
  return OkStatus();
}

// Release 0.1.0 kept a batch normalization's state in the type of its input. It and TensorFlow keep
// a metric's counts in float32.
bool IsStateOfNarrowerType(const std::string& key, DType saved, DType wanted) {
  const auto has_level = [&](std::initializer_list<std::string_view> names) {
    const std::vector<std::string> levels = absl::StrSplit(key, '/');
    return std::find_first_of(levels.begin(), levels.end(), names.begin(), names.end()) !=
           levels.end();
  };
  if (wanted == DType::kFloat32 && (saved == DType::kFloat16 || saved == DType::kBFloat16)) {
    return has_level({"gamma", "beta", "moving_mean", "moving_variance"});
  }
  return wanted == DType::kFloat64 && saved == DType::kFloat32 &&
         has_level({"total", "count", "true_positives", "true_negatives", "false_positives",
                    "false_negatives"});
}

Tensor Widened(const Tensor& narrow, DType dtype) {
  Tensor wide(dtype, narrow.shape());
  if (narrow.dtype() == DType::kFloat32) {
    std::copy_n(narrow.data<float>(), narrow.size(), wide.mutable_data<double>());
  } else if (narrow.dtype() == DType::kFloat16) {
    std::copy_n(narrow.data<Float16>(), narrow.size(), wide.mutable_data<float>());
  } else {
    std::copy_n(narrow.data<BFloat16>(), narrow.size(), wide.mutable_data<float>());
  }
  return wide;
}

}  // namespace

Result<RestoreSpec> RestoreSpec::Parse(std::string_view text) {
  RestoreSpec spec;
  const size_t mark = text.find(kOrderMark);
  SHOAL_ASSIGN_OR_RETURN(spec.slice, SliceSpec::Parse(text.substr(0, mark)));
  if (mark == std::string_view::npos) return spec;
  if (!absl::SimpleAtoi(std::string(text.substr(mark + kOrderMark.size())), &spec.mod_shards) ||
      !spec.slice || !FitsRowOrder(spec.slice->full_shape, spec.mod_shards)) {
    return InvalidArgument("the number of shards in '", text, "' does not fit the shape");
  }
  return spec;
}

std::string ToString(const RestoreSpec& spec) {
  if (!spec.slice) return "";
  if (spec.mod_shards == kUnknownRowOrder) return ToString(*spec.slice);
  return StrCat(*spec.slice, kOrderMark, spec.mod_shards);
}

std::optional<SavedRows> FindSavedRows(const CheckpointIndex& index, const std::string& name) {
  const KeyedEntries entries = EntriesOf(index, name);
  if (entries.empty() || !FitsRowOrder(entries.front().second->shape, 1)) return std::nullopt;
  SavedRows saved = {entries.front().second->shape, RecordedOrder(entries)};
  const int64_t rows = saved.shape.dim(0);
  int64_t rows_found = 0;
  for (const auto& [key, entry] : entries) {
    for (const Region& slice : entry->slices) {
      const auto is_at_start = [](const Extent& extent) { return extent.start == 0; };
      if (slice.empty() || !std::all_of(slice.begin() + 1, slice.end(), is_at_start)) continue;
      saved.partial_run = slice[0].length == Extent::kWhole ? Extent{0, rows} : slice[0];
      rows_found += std::min(saved.partial_run->length, rows - rows_found);
      ++saved.num_parts;
    }
  }
  if (rows_found == rows) saved.partial_run.reset();
  saved.num_parts = std::max<int64_t>(saved.num_parts, 1);
  return saved;
}

Result<std::vector<Tensor>> RestoreTensors(const StoredCheckpoint& checkpoint,
                                           std::span<const TensorToRestore> wanted) {
  std::vector<Tensor> tensors(wanted.size());
  std::vector<TensorToRead> plain;
  std::vector<size_t> plain_positions;
  std::map<std::tuple<std::string, std::string, DType>, RowMove> moves;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const auto& [name, spec, wanted_dtype] = wanted[i];
    const KeyedEntries entries = EntriesOf(checkpoint.index(), name);
    const DType saved_dtype = entries.empty() ? wanted_dtype : entries.front().second->dtype();
    const DType dtype =
        IsStateOfNarrowerType(name, saved_dtype, wanted_dtype) ? saved_dtype : wanted_dtype;
    if (entries.empty() || (entries.size() == 1 && spec.mod_shards == kUnknownRowOrder)) {
      plain.push_back({name, spec.slice, dtype});
      plain_positions.push_back(i);
      continue;
    }
    const Shape& shape = entries.front().second->shape;
    const SliceSpec slice = spec.slice.value_or(SliceSpec{shape, WholeRegion(shape)});
    if (spec.mod_shards == kUnknownRowOrder) {
      SHOAL_ASSIGN_OR_RETURN(tensors[i], ReadJoined(checkpoint, entries, slice, dtype));
      continue;
    }
    Region region = slice.Resolved();
    tensors[i] = Tensor(dtype, ShapeOfRegion(region));
    const int64_t first_row = std::exchange(region[0], {}).start;
    const RestoreSpec columns = {SliceSpec{slice.full_shape, region}, spec.mod_shards};
    RowMove& move = moves[{name, ToString(columns), dtype}];
    if (move.parts.empty()) move = {entries, slice, dtype, spec.mod_shards, {}};
    if (tensors[i].shape().dim(0) > 0) move.parts.emplace(first_row, &tensors[i]);
  }

  SHOAL_ASSIGN_OR_RETURN(std::vector<Tensor> read, checkpoint.Read(plain));
  for (size_t i = 0; i < read.size(); ++i) tensors[plain_positions[i]] = std::move(read[i]);
  for (const auto& [key, move] : moves) SHOAL_RETURN_IF_ERROR(MoveRows(checkpoint, move));
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (tensors[i].dtype() != wanted[i].dtype) tensors[i] = Widened(tensors[i], wanted[i].dtype);
  }
  return tensors;
}

}  // namespace shoal
