#include "storage/checkpoint/checkpoint_index.h"

#include <fnmatch.h>

#include <algorithm>
#include <cctype>

#include "base/errors.h"
#include "io/file_system.h"
#include "shoal/_wire/checkpoint.pb.h"
#include "storage/checkpoint/table.h"
#include "wire/messages.h"

namespace shoal {
namespace {

constexpr int kFormatVersion = 1;
// File names have five digits for it.
constexpr int kMaxShards = 99999;

std::string FiveDigits(int number) {
  const std::string digits = StrCat(number);
  return std::string(5 - std::min<size_t>(digits.size(), 5), '0') + digits;
}

// An index without entries.
Result<CheckpointIndex> DecodeHeader(const TableRows& rows) {
  wire::BundleHeaderProto header;
  if (rows.empty() || !rows[0].first.empty() || !Parse(rows[0].second, header).ok()) {
    return DataLoss("it has no header");
  }
  if (header.version().min_consumer() > kFormatVersion) {
    return Unimplemented("it needs a reader of format version ", header.version().min_consumer());
  }
  if (header.endianness() != wire::BundleHeaderProto::LITTLE) {
    return Unimplemented("it was written on a big-endian machine");
  }
  if (header.num_shards() < 0 || header.num_shards() > kMaxShards) {
    return DataLoss("it claims ", header.num_shards(), " data files");
  }
  const wire::ChainLinkProto& link = header.shoal_link();
  if (link.number() < 0) return DataLoss("it claims to be delta number ", link.number());
  return CheckpointIndex{header.num_shards(),
                         {link.number(), link.mark(), link.first_mark(), link.previous_mark()}};
}

bool SizeFitsShape(const IndexEntry& entry) {
  const auto count = static_cast<uint64_t>(entry.shape.num_elements());
  if (entry.dtype() == DType::kString) return entry.size >= count + sizeof(uint32_t);
  const size_t width = SizeOf(entry.dtype());
  return width == 0 || (entry.size % width == 0 && entry.size / width == count);
}

std::optional<IndexEntry> DecodeEntry(std::string_view bytes, int num_shards) {
  wire::BundleEntryProto message;
  if (!Parse(bytes, message).ok()) return std::nullopt;
  Result<Shape> shape = KnownShapeFromMessage(message.shape());
  if (!shape.ok() || message.offset() < 0 || message.size() < 0) return std::nullopt;
  IndexEntry entry = {.type_number = message.dtype(),
                      .shape = *std::move(shape),
                      .shard = message.shard_id(),
                      .offset = static_cast<uint64_t>(message.offset()),
                      .size = static_cast<uint64_t>(message.size()),
                      .masked_crc = message.crc32c(),
                      .mod_shards = message.shoal_mod_shards()};
  if (entry.mod_shards != kUnknownRowOrder && !FitsRowOrder(entry.shape, entry.mod_shards)) {
    return std::nullopt;
  }
  for (const wire::TensorSliceProto& slice : message.slices()) {
    Region& region = entry.slices.emplace_back();
    for (const auto& extent : slice.extent()) {
      region.push_back({extent.start(), extent.has_length() ? extent.length() : Extent::kWhole});
    }
  }
  if (!entry.slices.empty()) return entry;
  if (entry.shard < 0 || entry.shard >= num_shards || !SizeFitsShape(entry)) return std::nullopt;
  return entry;
}

Result<std::string> EncodeEntry(const IndexEntry& entry) {
  wire::BundleEntryProto message;
  message.set_dtype(static_cast<wire::DataType>(entry.type_number));
  ToMessage(PartialShape(entry.shape), *message.mutable_shape());
  message.set_shard_id(entry.shard);
  message.set_offset(static_cast<int64_t>(entry.offset));
  message.set_size(static_cast<int64_t>(entry.size));
  message.set_crc32c(entry.masked_crc);
  message.set_shoal_mod_shards(entry.mod_shards);
  for (const Region& region : entry.slices) {
    wire::TensorSliceProto& slice = *message.add_slices();
    for (const auto& [start, length] : region) {
      auto& extent = *slice.add_extent();
      extent.set_start(start);
      if (length != Extent::kWhole) extent.set_length(length);
    }
  }
  return Serialize(message);
}

bool HasSlice(const CheckpointIndex& index, const std::string& name, const IndexEntry& whole,
              const Region& slice) {
  const std::optional<Region> region = ResolveRegion(slice, whole.shape);
  if (!region) return false;
  const auto part = index.entries.find(SliceKey(name, slice));
  return part != index.entries.end() && part->second.slices.empty() &&
         part->second.type_number == whole.type_number &&
         part->second.shape == ShapeOfRegion(*region);
}

Result<CheckpointIndex> DecodeIndex(std::string_view bytes) {
  SHOAL_ASSIGN_OR_RETURN(TableRows rows, DecodeTable(bytes));
  SHOAL_ASSIGN_OR_RETURN(CheckpointIndex index, DecodeHeader(rows));
  for (size_t i = 1; i < rows.size(); ++i) {
    std::optional<IndexEntry> entry = DecodeEntry(rows[i].second, index.num_shards);
    if (!entry) return DataLoss("its entry number ", i, " is malformed");
    index.entries.emplace_hint(index.entries.end(), std::move(rows[i].first), *std::move(entry));
  }
  for (const auto& [name, entry] : index.entries) {
    for (const Region& slice : entry.slices) {
      if (!HasSlice(index, name, entry, slice)) {
        return DataLoss("it lacks the slice '", SliceSpec{entry.shape, slice}, "' of '", name, "'");
      }
    }
  }
  return index;
}

}  // namespace

std::string IndexPath(std::string_view prefix) { return StrCat(prefix, ".index"); }

std::string DataPath(std::string_view prefix, int shard, int num_shards) {
  return StrCat(prefix, ".data-", FiveDigits(shard), "-of-", FiveDigits(num_shards));
}

bool IsDataFileOf(const std::string& base, const std::string& name) {
  // In one piece, the pattern would hold a trigraph.
  constexpr char kPattern[] =
      ".data-?????"
      "-of-?????";
  return name.starts_with(base) && fnmatch(kPattern, &name[base.size()], 0) == 0;
}

Result<std::vector<std::string>> ListDataFiles(const std::string& prefix) {
  SHOAL_ASSIGN_OR_RETURN(const std::vector<std::string> names, ListDirectory(DirName(prefix)));
  const std::string base = BaseName(prefix);
  std::vector<std::string> paths;
  for (const std::string& name : names) {
    if (IsDataFileOf(base, name)) {
      paths.push_back(prefix + name.substr(base.size()));
    }
  }
  return paths;
}

std::string IndexEntry::type_name() const {
  if (dtype() != DType::kInvalid) return StrCat(dtype());
  if (!wire::DataType_IsValid(type_number)) return StrCat("type ", type_number);
  std::string name = wire::DataType_Name(type_number).substr(std::string_view("DT_").size());
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  return name;
}

bool IndexEntry::HasPlainChecksum() const {
  return type_number != wire::DT_STRING && type_number != wire::DT_VARIANT;
}

Result<CheckpointIndex> CheckpointIndex::Read(File& file) {
  SHOAL_ASSIGN_OR_RETURN(const std::string bytes, file.ReadToEnd());
  return Decode(bytes, file.path());
}

Result<CheckpointIndex> CheckpointIndex::Decode(std::string_view bytes, std::string_view path) {
  Result<CheckpointIndex> index = DecodeIndex(bytes);
  if (index.ok()) return index;
  const bool damaged = index.status().code() == Code::kDataLoss;
  return Status(index.status().code(),
                StrCat("'", path, damaged ? "' is damaged or cut off: " : "' is unreadable: ",
                       index.status().message()));
}

Result<std::string> CheckpointIndex::Encode() const {
  if (num_shards > kMaxShards) return InvalidArgument(num_shards, " data files are too many");
  wire::BundleHeaderProto header;
  header.set_num_shards(num_shards);
  header.mutable_version()->set_producer(kFormatVersion);
  if (link.mark != 0) {
    wire::ChainLinkProto& stored = *header.mutable_shoal_link();
    stored.set_number(link.number);
    stored.set_mark(link.mark);
    stored.set_first_mark(link.first_mark);
    stored.set_previous_mark(link.previous_mark);
  }
  TableRows rows = {{"", header.SerializeAsString()}};
  for (const auto& [key, entry] : entries) {
    SHOAL_ASSIGN_OR_RETURN(std::string value, EncodeEntry(entry));
    rows.emplace_back(key, std::move(value));
  }
  return EncodeTable(rows);
}

Status CheckpointIndex::Add(const std::string& key, IndexEntry entry) {
  const auto known = entries.find(key);
  if (known == entries.end()) {
    entries.emplace(key, std::move(entry));
    return OkStatus();
  }
  IndexEntry& whole = known->second;
  if (IsSliceKey(key)) {
    return InvalidArgument("a slice of '", key.c_str() + 1, "' is saved twice");
  }
  if (whole.slices.empty() || entry.slices.empty()) {
    return InvalidArgument("'", key, "' is saved twice");
  }
  if (whole.type_number != entry.type_number || whole.shape != entry.shape) {
    return InvalidArgument("the slices of '", key, "' disagree: it is both ", whole.type_name(),
                           whole.shape, " and ", entry.type_name(), entry.shape);
  }
  if (whole.mod_shards != entry.mod_shards) whole.mod_shards = kUnknownRowOrder;
  whole.slices.insert(whole.slices.end(), entry.slices.begin(), entry.slices.end());
  return OkStatus();
}

}  // namespace shoal
