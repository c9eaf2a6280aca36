#pragma once

#include <string>
#include <string_view>

#include "io/block_reader.h"
#include "io/file.h"

// Files of checksummed records (TFRecord). Neither class is thread-safe.
namespace shoal {

// As much as a protocol buffer can hold.
inline constexpr uint64_t kMaxRecordBytes = (uint64_t{2} << 30) - 1;

// Fails with kInvalidArgument, and writes nothing, if the record is beyond the limit.
Status WriteRecord(OutputStream& output, std::string_view record);

// For a file that is read while it is written.
class RecordWriter {
 public:
  // `file` is from File::Create. A forked child may go on writing beside its parent.
  explicit RecordWriter(File file) : file_(std::move(file)) {}

  const std::string& path() const { return file_.path(); }
  // Readers see the record at once. If it fails, as on a full disk, no part of the record stays.
  Status Write(std::string_view record);
  Status Sync() { return file_.Sync(); }

 private:
  Status RemoveTornRecord();

  File file_;
  // The bytes of a failed write that are still at the end of the file.
  uint64_t torn_bytes_ = 0;
};

// A damaged, cut-off or oversized record is kDataLoss. The reader stays before it, so that it can
// go on once a writer has added more.
class RecordReader final : public BlockReader {
 public:
  using BlockReader::BlockReader;

 private:
  Result<Item> Cut(bool at_end) override;
  Status Damaged(std::string_view how) const;
};

}  // namespace shoal
