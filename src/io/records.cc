#include "io/records.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/errors.h"
#include "io/checksum.h"
#include "io/file_system.h"

namespace shoal {
namespace {

constexpr size_t kChecksumBytes = sizeof(uint32_t);
constexpr size_t kHeaderBytes = sizeof(uint64_t) + kChecksumBytes;

void PutChecksummed(std::string& out, std::string_view bytes) {
  out += bytes;
  PutFixed(out, MaskCrc(Crc32c(bytes)));
}

// Reads `size` bytes and the checksum that follows them.
Result<std::string> ReadChecksummed(const File& file, uint64_t offset, uint64_t size) {
  std::string bytes(size + kChecksumBytes, '\0');
  SHOAL_RETURN_IF_ERROR(file.ReadAt(offset, bytes.data(), bytes.size()));
  const auto checksum = ByteReader(std::string_view(bytes).substr(size)).Fixed<uint32_t>();
  bytes.resize(size);
  if (checksum != MaskCrc(Crc32c(bytes))) {
    return DataLoss("'", file.path(), "' is damaged: the ", size, " bytes from byte ", offset,
                    " on fail their checksum");
  }
  return bytes;
}

}  // namespace

Status RecordWriter::Write(std::string_view record) {
  SHOAL_RETURN_IF_ERROR(RemoveTornRecord());
  std::string length;
  PutFixed<uint64_t>(length, record.size());
  std::string framed;
  framed.reserve(kHeaderBytes + record.size() + kChecksumBytes);
  PutChecksummed(framed, length);
  PutChecksummed(framed, record);
  uint64_t written = 0;
  Status status = file_.Append(framed, written);
  if (!status.ok()) {
    torn_bytes_ = written;
    RemoveTornRecord().IgnoreError();
  }
  return status;
}

Status RecordWriter::RemoveTornRecord() {
  if (torn_bytes_ == 0) return OkStatus();
  SHOAL_ASSIGN_OR_RETURN(const uint64_t size, file_.Size());
  SHOAL_RETURN_IF_ERROR(file_.Truncate(size - std::min(size, torn_bytes_)));
  torn_bytes_ = 0;
  return OkStatus();
}

Result<RecordReader> RecordReader::Open(std::string_view path) {
  SHOAL_ASSIGN_OR_RETURN(const std::string local, LocalPath(path));
  SHOAL_ASSIGN_OR_RETURN(File file, File::OpenForReading(local));
  return RecordReader(std::move(file));
}

Result<std::optional<std::string>> RecordReader::Next() {
  SHOAL_ASSIGN_OR_RETURN(const uint64_t file_size, file_.Size());
  if (offset_ >= file_size) return std::optional<std::string>();
  SHOAL_ASSIGN_OR_RETURN(const std::string length,
                         ReadChecksummed(file_, offset_, sizeof(uint64_t)));
  const auto size = ByteReader(length).Fixed<uint64_t>();
  if (size > file_size - offset_) {
    return DataLoss("'", file_.path(), "' is cut off within the record at byte ", offset_);
  }
  SHOAL_ASSIGN_OR_RETURN(std::string record, ReadChecksummed(file_, offset_ + kHeaderBytes, size));
  offset_ += kHeaderBytes + size + kChecksumBytes;
  return std::optional(std::move(record));
}

}  // namespace shoal
