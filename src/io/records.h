#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "io/file.h"

// Files of checksummed records (TFRecord), uncompressed. Neither class is thread-safe.
namespace shoal {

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

class RecordReader {
 public:
  static Result<RecordReader> Open(std::string_view path);

  // Empty at the end. Fails with kDataLoss at a damaged or cut-off record. Either way it stays
  // where it is, so that it can go on once a writer has added more.
  Result<std::optional<std::string>> Next();

 private:
  explicit RecordReader(File file) : file_(std::move(file)) {}

  File file_;
  uint64_t offset_ = 0;
};

}  // namespace shoal
