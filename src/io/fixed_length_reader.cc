#include "io/fixed_length_reader.h"

#include <algorithm>

#include "base/errors.h"
#include "io/records.h"

namespace shoal {

Status FixedLengthReader::Layout::Check() const {
  if (record_bytes <= 0) return InvalidArgument("record_bytes must be > 0, not ", record_bytes);
  if (std::min({header_bytes, footer_bytes, hop_bytes}) < 0) {
    return InvalidArgument("header_bytes, footer_bytes and hop_bytes must be >= 0");
  }
  if (static_cast<uint64_t>(std::max(record_bytes, footer_bytes)) > kMaxRecordBytes) {
    return InvalidArgument("record_bytes and footer_bytes are limited to ", kMaxRecordBytes);
  }
  return OkStatus();
}

Result<BlockReader::Item> FixedLengthReader::Cut(bool at_end) {
  const size_t passed = std::min(gap_, pending().size());
  Consume(passed);
  gap_ -= passed;
  const std::string_view bytes = pending();
  const size_t record = layout_.record_bytes;
  const size_t footer = layout_.footer_bytes;
  if (bytes.size() >= record + footer) {
    const size_t hop = layout_.hop_bytes == 0 ? record : layout_.hop_bytes;
    Consume(std::min(hop, record));
    gap_ = hop - std::min(hop, record);
    return Item(bytes.substr(0, record));
  }
  if (!at_end || bytes.size() <= footer || layout_.leftover == Code::kOk) return Item();
  return Status(layout_.leftover,
                StrCat("'", name(), "' has ", bytes.size() - footer, " bytes left over after a ",
                       "header of ", layout_.header_bytes, " bytes and ", count(), " records of ",
                       record, ", and before a footer of ", footer));
}

}  // namespace shoal
