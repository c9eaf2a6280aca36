#include "storage/checkpoint/table.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/errors.h"
#include "io/checksum.h"

namespace shoal {
namespace {

constexpr uint64_t kMagic = 0xdb4775248b80fb57;
constexpr size_t kHandlesBytes = 40;
constexpr size_t kFooterBytes = kHandlesBytes + sizeof(kMagic);
constexpr size_t kTrailerBytes = 5;
constexpr size_t kBlockBytes = size_t{256} << 10;
constexpr size_t kRestartInterval = 16;
constexpr char kUncompressed = 0;

// Appends the rows from `next` on until the block reaches `limit` bytes, and returns its handle.
std::string AppendBlock(const TableRows& rows, size_t& next, size_t limit, std::string& out) {
  const size_t offset = out.size();
  std::string restarts;
  PutFixed<uint32_t>(restarts, 0);
  for (size_t count = 0; next < rows.size() && out.size() - offset < limit; ++next, ++count) {
    const auto& [key, value] = rows[next];
    size_t shared = 0;
    if (count % kRestartInterval != 0) {
      const std::string& last = rows[next - 1].first;
      shared = std::mismatch(key.begin(), key.end(), last.begin(), last.end()).first - key.begin();
    } else if (count > 0) {
      PutFixed<uint32_t>(restarts, out.size() - offset);
    }
    PutVarint(out, shared);
    PutVarint(out, key.size() - shared);
    PutVarint(out, value.size());
    out.append(key, shared).append(value);
  }
  out += restarts;
  PutFixed<uint32_t>(out, restarts.size() / sizeof(uint32_t));

  std::string handle;
  PutVarint(handle, offset);
  PutVarint(handle, out.size() - offset);
  out.push_back(kUncompressed);
  PutFixed(out, MaskCrc(Crc32c(std::string_view(out).substr(offset))));
  return handle;
}

// Reads blocks in the order in which they lie, so that no byte is visited twice.
class BlockReader {
 public:
  explicit BlockReader(std::string_view blocks) : blocks_(blocks) {}

  // Takes a handle from `handles`, and adds that block's rows.
  Status Read(ByteReader& handles, TableRows& rows) {
    const uint64_t offset = handles.Varint();
    const uint64_t size = handles.Varint();
    ByteReader file(blocks_);
    file.Bytes(offset);
    const std::string_view block = file.Bytes(size);
    const auto compression = file.Fixed<char>();
    const auto checksum = file.Fixed<uint32_t>();
    if (!handles.ok() || !file.ok() || offset < end_of_last_) {
      return DataLoss("a block's position is impossible");
    }
    end_of_last_ = offset + size + kTrailerBytes;
    if (checksum != MaskCrc(Crc32c(blocks_.substr(offset, size + 1)))) {
      return DataLoss("the block at byte ", offset, " fails its checksum");
    }
    if (compression != kUncompressed) {
      return Unimplemented("it is compressed; save it again with TensorFlow 1.14 or later");
    }
    if (!ParseRows(block, rows)) return DataLoss("the block at byte ", offset, " is malformed");
    return OkStatus();
  }

 private:
  static bool ParseRows(std::string_view block, TableRows& rows) {
    if (block.size() < sizeof(uint32_t)) return false;
    const uint64_t restarts = ByteReader(block.substr(block.size() - 4)).Fixed<uint32_t>();
    const uint64_t tail = (restarts + 1) * sizeof(uint32_t);
    if (tail > block.size()) return false;
    ByteReader entries(block.substr(0, block.size() - tail));
    // Shared prefixes could otherwise make a small file expand without bound.
    uint64_t key_budget = 4 * kRestartInterval * block.size();
    std::string key;
    while (entries.remaining() > 0) {
      const uint64_t shared = entries.Varint();
      const uint64_t unshared = entries.Varint();
      const uint64_t value_size = entries.Varint();
      if (shared > key.size() || shared > key_budget) return false;
      key_budget -= shared;
      key.resize(shared);
      key += entries.Bytes(unshared);
      if (!rows.empty() && key <= rows.back().first) return false;
      rows.emplace_back(key, entries.Bytes(value_size));
    }
    return entries.ok();
  }

  std::string_view blocks_;
  uint64_t end_of_last_ = 0;
};

}  // namespace

std::string EncodeTable(const TableRows& rows) {
  std::string out;
  TableRows blocks;
  for (size_t next = 0; next < rows.size();) {
    std::string handle = AppendBlock(rows, next, kBlockBytes, out);
    blocks.emplace_back(rows[next - 1].first, std::move(handle));
  }
  size_t next = 0;
  std::string footer = AppendBlock({}, next, 0, out);
  footer += AppendBlock(blocks, next, std::string::npos, out);
  footer.resize(kHandlesBytes);
  PutFixed(footer, kMagic);
  return out + footer;
}

Result<TableRows> DecodeTable(std::string_view bytes) {
  if (bytes.size() < kFooterBytes) return DataLoss("it has only ", bytes.size(), " bytes");
  const std::string_view body = bytes.substr(0, bytes.size() - kFooterBytes);
  ByteReader footer(bytes.substr(body.size()));
  ByteReader handles(footer.Bytes(kHandlesBytes));
  if (footer.Fixed<uint64_t>() != kMagic) return DataLoss("it does not end as an index does");

  TableRows meta_blocks;
  TableRows blocks;
  BlockReader directory(body);
  SHOAL_RETURN_IF_ERROR(directory.Read(handles, meta_blocks));
  SHOAL_RETURN_IF_ERROR(directory.Read(handles, blocks));
  if (handles.Bytes(handles.remaining()).find_first_not_of('\0') != std::string_view::npos) {
    return DataLoss("its footer is malformed");
  }

  TableRows rows;
  BlockReader data(body);
  for (const auto& block : blocks) {
    ByteReader handle(block.second);
    SHOAL_RETURN_IF_ERROR(data.Read(handle, rows));
  }
  return rows;
}

}  // namespace shoal
