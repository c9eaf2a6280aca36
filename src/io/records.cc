#include "io/records.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/errors.h"
#include "io/checksum.h"
#include "io/compression.h"

namespace shoal {
namespace {

constexpr size_t kChecksumBytes = sizeof(uint32_t);
constexpr size_t kHeaderBytes = sizeof(uint64_t) + kChecksumBytes;

std::string ChecksumOf(std::string_view bytes) {
  std::string checksum;
  PutFixed(checksum, MaskCrc(Crc32c(bytes)));
  return checksum;
}

std::string HeaderOf(std::string_view record) {
  std::string length;
  PutFixed<uint64_t>(length, record.size());
  return length + ChecksumOf(length);
}

// Whether the checksum that follows `bytes` in memory is theirs.
bool FitsChecksum(std::string_view bytes) {
  return ByteReader({bytes.data() + bytes.size(), kChecksumBytes}).Fixed<uint32_t>() ==
         MaskCrc(Crc32c(bytes));
}

}  // namespace

Status WriteRecord(OutputStream& output, std::string_view record) {
  if (record.size() > kMaxRecordBytes) {
    return InvalidArgument("a record of ", record.size(), " bytes is beyond the limit of 2 GiB");
  }
  SHOAL_RETURN_IF_ERROR(output.Write(HeaderOf(record)));
  SHOAL_RETURN_IF_ERROR(output.Write(record));
  return output.Write(ChecksumOf(record));
}

Status RecordWriter::Write(std::string_view record) {
  SHOAL_RETURN_IF_ERROR(RemoveTornRecord());
  const std::string framed = StrCat(HeaderOf(record), record, ChecksumOf(record));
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

Result<BlockReader::Item> RecordReader::Cut(bool at_end) {
  const std::string_view bytes = pending();
  if (bytes.size() < kHeaderBytes) {
    if (!at_end || bytes.empty()) return Item();
    return Damaged("is cut off within its header");
  }
  const std::string_view length = bytes.substr(0, sizeof(uint64_t));
  if (!FitsChecksum(length)) {
    return Damaged(offset() > 0 ? "is corrupted: its length fails its checksum"
                                : "is corrupted, or this is no TFRecord file: its length fails "
                                  "its checksum");
  }
  const auto size = ByteReader(length).Fixed<uint64_t>();
  if (size > kMaxRecordBytes) {
    return Damaged(StrCat("claims ", size, " bytes, which is beyond the limit of 2 GiB"));
  }
  const size_t framed = kHeaderBytes + size + kChecksumBytes;
  if (bytes.size() < framed) {
    if (!at_end) return Item();
    return Damaged(StrCat("is cut off after ", bytes.size(), " of its ", framed, " bytes"));
  }
  const std::string_view record = bytes.substr(kHeaderBytes, size);
  if (!FitsChecksum(record)) return Damaged("is corrupted: its data fails its checksum");
  Consume(framed);
  return Item(record);
}

Status RecordReader::Damaged(std::string_view how) const {
  const std::string_view compression = offset() == 0 ? DescribeCompression(pending()) : "";
  if (!compression.empty()) {
    return DataLoss("'", name(), "' is read as plain records, but ", compression);
  }
  return DataLoss("record ", count() + 1, " of '", name(), "', at byte ", offset(), ", ", how);
}

}  // namespace shoal
