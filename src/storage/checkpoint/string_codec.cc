#include "storage/checkpoint/string_codec.h"

#include <limits>

#include "base/bytes.h"
#include "io/checksum.h"
#include "tensor/string_arena.h"

namespace shoal {

void StringHeader::Add(std::span<const TensorString> strings) {
  std::string lengths;
  for (const TensorString& text : strings) {
    PutVarint(bytes, text.size());
    if (text.size() <= std::numeric_limits<uint32_t>::max()) {
      PutFixed<uint32_t>(lengths, text.size());
    } else {
      PutFixed<uint64_t>(lengths, text.size());
    }
  }
  crc = Crc32c(lengths, crc);
}

void StringHeader::Finish() {
  std::string checksum;
  PutFixed(checksum, MaskCrc(crc));
  bytes += checksum;
  crc = Crc32c(checksum, crc);
}

std::optional<uint32_t> DecodeStrings(std::string_view bytes, Tensor& strings) {
  ByteReader lengths(bytes);
  ByteReader contents(bytes);
  for (int64_t i = 0; i < strings.size(); ++i) contents.Varint();
  contents.Fixed<uint32_t>();
  StringWriter out(strings);
  for (int64_t i = 0; i < strings.size(); ++i) out.Set(i, contents.Bytes(lengths.Varint()));
  if (!contents.ok() || contents.remaining() != 0) return std::nullopt;
  StringHeader header;
  header.Add(strings.strings());
  header.Finish();
  if (!bytes.starts_with(header.bytes)) return std::nullopt;
  return Crc32c(bytes.substr(header.bytes.size()), header.crc);
}

}  // namespace shoal
