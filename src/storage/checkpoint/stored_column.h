#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/file.h"
#include "storage/checkpoint/table_layout.h"
#include "tensor/row_batch.h"

namespace shoal {

// The tensors of one column of a saved shard, in one checkpoint or delta, read by groups of keys.
// Whatever does not fit together, or fails its checksum, gives kDataLoss.
class StoredColumn {
 public:
  // `link` stands alone, and must outlive the result. A kind of key that it lacks is empty.
  static Result<StoredColumn> Open(const StoredCheckpoint& link, std::string name);

  // The bytes that the group takes in the file.
  uint64_t SizeOfGroup(int group) const;
  // Groups [first, end), with the values as the batch's one column.
  Result<RowBatch> Read(int first, int end) const;

 private:
  // A tensor with a row for each key of one kind. It has no file if it is absent or empty.
  struct Field {
    std::optional<File> file;
    const IndexEntry* entry = nullptr;
    uint64_t row_bytes = 0;
  };
  struct Section {
    std::vector<int32_t> offsets = std::vector<int32_t>(kNumKeyGroups + 1);
    Field keys;
    Field versions;
    Field counts;
    Field values;
  };
  // One call of Read.
  struct Run {
    int first;
    int end;
    std::vector<uint32_t> checksums = std::vector<uint32_t>(kNumKeyGroups);
  };

  StoredColumn(const StoredCheckpoint& link, std::string name)
      : link_(&link), name_(std::move(name)) {}
  const IndexEntry* Find(std::string_view suffix) const;
  Status OpenSection(const KeySuffixes& suffixes, Section& section);
  Status OpenField(std::string_view suffix, int64_t count, Field& field);
  static Result<std::string> ReadBytes(const Section& section, const Field& field, Run& run);
  // A field without a file gives `otherwise` for each key.
  static Result<std::vector<int64_t>> ReadNumbers(const Section& section, const Field& field,
                                                  int64_t otherwise, Run& run);
  static Result<KeyUsage> ReadUsage(const Section& section, Run& run);
  Status Check(const Run& run, const RowBatch& batch) const;
  Status Malformed(std::string_view suffix, std::string_view fault) const;

  const StoredCheckpoint* link_;
  std::string name_;
  // If there are none, each tensor is checked as a whole when it is opened.
  Tensor checksums_;
  Section rows_;
  Section waiting_;
  Section removed_;
};

}  // namespace shoal
