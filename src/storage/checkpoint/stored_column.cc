#include "storage/checkpoint/stored_column.h"

#include <algorithm>
#include <cstring>

#include "base/errors.h"
#include "io/checksum.h"

namespace shoal {

const IndexEntry* StoredColumn::Find(std::string_view suffix) const {
  const auto found = link_->index().entries.find(StrCat(name_, suffix));
  return suffix.empty() || found == link_->index().entries.end() ? nullptr : &found->second;
}

Status StoredColumn::Malformed(std::string_view suffix, std::string_view fault) const {
  return DataLoss("'", name_, suffix, "' in checkpoint '", link_->prefix(), "' ", fault);
}

Result<StoredColumn> StoredColumn::Open(const StoredCheckpoint& link, std::string name) {
  StoredColumn column(link, std::move(name));
  if (column.Find(kChecksumsSuffix) != nullptr) {
    SHOAL_ASSIGN_OR_RETURN(
        column.checksums_,
        link.ReadOne({StrCat(column.name_, kChecksumsSuffix), {}, DType::kInt32}));
    if (column.checksums_.size() != kNumKeyGroups) {
      return column.Malformed(kChecksumsSuffix, "lacks a checksum for each group");
    }
  }
  SHOAL_RETURN_IF_ERROR(column.OpenSection(kRowSuffixes, column.rows_));
  SHOAL_RETURN_IF_ERROR(column.OpenSection(kWaitingSuffixes, column.waiting_));
  SHOAL_RETURN_IF_ERROR(column.OpenSection(kRemovedSuffixes, column.removed_));
  const int64_t count = column.rows_.offsets.back();
  SHOAL_RETURN_IF_ERROR(column.OpenField(kValuesSuffix, count, column.rows_.values));
  if (count > 0 && !column.rows_.values.file) return column.Malformed(kValuesSuffix, "is missing");
  return column;
}

Status StoredColumn::OpenSection(const KeySuffixes& suffixes, Section& section) {
  const IndexEntry* keys = Find(suffixes.keys);
  const int64_t count = keys == nullptr ? 0 : keys->shape.num_elements();
  if (count == 0) return OkStatus();
  SHOAL_ASSIGN_OR_RETURN(const Tensor stored,
                         link_->ReadOne({StrCat(name_, suffixes.offsets), {}, DType::kInt32}));
  const std::span<const int32_t> offsets = stored.values<int32_t>();
  if (offsets.size() != section.offsets.size() || offsets.front() != 0 || offsets.back() != count ||
      !std::ranges::is_sorted(offsets)) {
    return Malformed(suffixes.offsets, "does not divide the keys into groups");
  }
  section.offsets.assign(offsets.begin(), offsets.end());
  SHOAL_RETURN_IF_ERROR(OpenField(suffixes.keys, count, section.keys));
  SHOAL_RETURN_IF_ERROR(OpenField(suffixes.versions, count, section.versions));
  return OpenField(suffixes.counts, count, section.counts);
}

Status StoredColumn::OpenField(std::string_view suffix, int64_t count, Field& field) {
  const IndexEntry* entry = Find(suffix);
  if (entry == nullptr || entry->shape.num_elements() == 0) return OkStatus();
  const bool holds_numbers = entry->shape.rank() == 1 &&
                             (entry->dtype() == DType::kInt64 || entry->dtype() == DType::kInt32);
  const bool holds_rows = entry->shape.rank() == 2 && IsFloating(entry->dtype());
  if (!(suffix == kValuesSuffix ? holds_rows : holds_numbers) || entry->shape.dim(0) != count ||
      !entry->slices.empty()) {
    return Malformed(suffix, "does not fit the table's keys");
  }
  if (!checksums_.has_value()) SHOAL_RETURN_IF_ERROR(link_->Verify(StrCat(name_, suffix)));
  SHOAL_ASSIGN_OR_RETURN(File file, File::OpenForReading(DataPath(link_->prefix(), entry->shard,
                                                                  link_->index().num_shards)));
  SHOAL_ASSIGN_OR_RETURN(const uint64_t size, file.Size());
  if (entry->offset + entry->size > size) {
    return DataLoss("'", file.path(), "' is cut off: it has ", size, " bytes, but '", name_, suffix,
                    "' ends at byte ", entry->offset + entry->size);
  }
  field.file.emplace(std::move(file));
  field.entry = entry;
  field.row_bytes = entry->size / count;
  return OkStatus();
}

uint64_t StoredColumn::SizeOfGroup(int group) const {
  uint64_t bytes = 0;
  for (const Section* section : {&rows_, &waiting_, &removed_}) {
    bytes += (section->offsets[group + 1] - section->offsets[group]) *
             (section->keys.row_bytes + section->versions.row_bytes + section->counts.row_bytes +
              section->values.row_bytes);
  }
  return bytes;
}

Result<std::string> StoredColumn::ReadBytes(const Section& section, const Field& field, Run& run) {
  if (!field.file) return std::string();
  const auto start = [&](int group) { return section.offsets[group] * field.row_bytes; };
  std::string bytes(start(run.end) - start(run.first), '\0');
  SHOAL_RETURN_IF_ERROR(
      field.file->ReadAt(field.entry->offset + start(run.first), bytes.data(), bytes.size()));
  for (int group = run.first; group < run.end; ++group) {
    run.checksums[group] += Crc32c(std::string_view(bytes).substr(start(group) - start(run.first),
                                                                  start(group + 1) - start(group)));
  }
  return bytes;
}

Result<std::vector<int64_t>> StoredColumn::ReadNumbers(const Section& section, const Field& field,
                                                       int64_t otherwise, Run& run) {
  std::vector<int64_t> numbers(section.offsets[run.end] - section.offsets[run.first], otherwise);
  SHOAL_ASSIGN_OR_RETURN(const std::string bytes, ReadBytes(section, field, run));
  if (field.row_bytes == sizeof(int64_t)) {
    bytes.copy(reinterpret_cast<char*>(numbers.data()), bytes.size());
    return numbers;
  }
  for (size_t i = 0; i < bytes.size() / sizeof(int32_t); ++i) {
    int32_t narrow = 0;
    std::memcpy(&narrow, &bytes[i * sizeof(narrow)], sizeof(narrow));
    numbers[i] = narrow;
  }
  return numbers;
}

Result<KeyUsage> StoredColumn::ReadUsage(const Section& section, Run& run) {
  KeyUsage usage;
  SHOAL_ASSIGN_OR_RETURN(usage.keys, ReadNumbers(section, section.keys, 0, run));
  SHOAL_ASSIGN_OR_RETURN(usage.versions, ReadNumbers(section, section.versions, kNoStep, run));
  SHOAL_ASSIGN_OR_RETURN(usage.counts, ReadNumbers(section, section.counts, 0, run));
  return usage;
}

Result<RowBatch> StoredColumn::Read(int first, int end) const {
  Run run = {first, end};
  RowBatch batch;
  SHOAL_ASSIGN_OR_RETURN(batch.rows, ReadUsage(rows_, run));
  SHOAL_ASSIGN_OR_RETURN(batch.columns.emplace_back(), ReadBytes(rows_, rows_.values, run));
  SHOAL_ASSIGN_OR_RETURN(batch.waiting, ReadUsage(waiting_, run));
  SHOAL_ASSIGN_OR_RETURN(batch.removed, ReadNumbers(removed_, removed_.keys, 0, run));
  SHOAL_RETURN_IF_ERROR(Check(run, batch));
  return batch;
}

Status StoredColumn::Check(const Run& run, const RowBatch& batch) const {
  const std::pair<const Section*, const std::vector<int64_t>*> kinds[] = {
      {&rows_, &batch.rows.keys}, {&waiting_, &batch.waiting.keys}, {&removed_, &batch.removed}};
  for (int group = run.first; group < run.end; ++group) {
    if (checksums_.has_value() && run.checksums[group] != checksums_.data<uint32_t>()[group]) {
      const int shard = Find(kChecksumsSuffix)->shard;
      return DataLoss("'", DataPath(link_->prefix(), shard, link_->index().num_shards),
                      "' is damaged: group ", group, " of '", name_, "' fails its checksum");
    }
    for (const auto& [section, keys] : kinds) {
      const int64_t skipped = section->offsets[run.first];
      if (!std::all_of(keys->begin() + (section->offsets[group] - skipped),
                       keys->begin() + (section->offsets[group + 1] - skipped),
                       [&](int64_t key) { return GroupOfKey(key) == group; })) {
        return Malformed("", StrCat("has a key in group ", group, " that does not belong there"));
      }
    }
  }
  return OkStatus();
}

}  // namespace shoal
