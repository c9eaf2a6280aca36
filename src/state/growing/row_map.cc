#include "state/growing/row_map.h"

#include <cstring>

#include "base/errors.h"
#include "tensor/row_batch.h"

namespace shoal {

void RowMap::FindAll(std::span<const int64_t> keys, size_t wanted_bytes, int64_t* rows) const {
  constexpr size_t kBlockKeys = 128;
  constexpr size_t kCacheLine = 64;
  // The hardware follows a longer row by itself.
  const size_t ahead = std::min(wanted_bytes, 3 * kCacheLine);
  uint32_t hashes[kBlockKeys];
  for (size_t first = 0; first < keys.size(); first += kBlockKeys) {
    const size_t count = std::min(kBlockKeys, keys.size() - first);
    for (size_t i = 0; i < count; ++i) {
      hashes[i] = index_.HashOf(keys[first + i]);
      index_.Prefetch(hashes[i]);
    }
    // The first row with a key's hash is nearly always its own, so it is checked only later.
    for (size_t i = 0; i < count; ++i) {
      const uint32_t row = index_.Find(hashes[i], [](uint32_t /*row*/) { return true; });
      rows[first + i] = row;
      if (row == kNoRow) continue;
      const char* const payload = (*this)[row].payload();
      __builtin_prefetch(payload - sizeof(int64_t));
      for (size_t offset = kCacheLine; offset <= ahead; offset += kCacheLine) {
        __builtin_prefetch(payload + offset - 1);
      }
    }
    for (size_t i = first; i < first + count; ++i) {
      if (rows[i] != kNoRow && (*this)[rows[i]].key != keys[i]) [[unlikely]] {
        rows[i] = Find(keys[i]);
      }
    }
  }
}

Status RowMap::Reserve(int64_t more, std::string_view table) {
  if (more > kMaxRows - size_) {
    return ResourceExhausted("a shard of the embedding table '", table, "' holds at most ",
                             kMaxRows, " keys; give the table more shards");
  }
  return Grow((size_ + more) * stride_, table);
}

Status RowMap::Grow(size_t bytes, std::string_view table) {
  bytes += PageRun::LeadFor(bytes);
  if (bytes <= pages_.size()) return OkStatus();
  const size_t size = PageRun::SizeFor(bytes);
  // A table leaves room for the steps that read it, save it, or evict from it.
  const size_t headroom = std::min(size_t{16} << 20, MemoryLimit::OfProcess().bytes / 16);
  UpdateCharge();
  Status status =
      charge_.Add(size - pages_.size() + headroom,
                  StrCat("more rows in the embedding table '", table, "', which has ", size_,
                         " (give it a memory cap, or more shards on more tasks)"));
  if (status.ok()) status = pages_.Resize(size);
  UpdateCharge();
  return status;
}

void RowMap::UpdateCharge() {
  if (bytes() > charge_.bytes()) return charge_.AddUnchecked(bytes() - charge_.bytes());
  charge_.Remove(charge_.bytes() - bytes());
}

uint32_t RowMap::Insert(int64_t key) {
  const auto row = static_cast<uint32_t>(size_);
  index_.Insert(index_.HashOf(key), row);
  ++size_;
  (*this)[row] = {.version = kNoStep, .count = 0, .noted = 0, .key = key};
  return row;
}

void RowMap::Erase(uint32_t row) {
  index_.Erase(index_.HashOf((*this)[row].key), row);
  const auto last = static_cast<uint32_t>(--size_);
  if (row == last) return;
  index_.Renumber(index_.HashOf((*this)[last].key), last, row);
  std::memcpy(&(*this)[row], &(*this)[last], stride_);
}

void RowMap::Trim() {
  index_.Trim();
  pages_.Resize(PageRun::SizeFor(size_ * stride_)).IgnoreError();
  UpdateCharge();
}

Status RowMap::Widen(size_t payload_bytes, std::string_view table) {
  const size_t stride = StrideFor(payload_bytes);
  SHOAL_RETURN_IF_ERROR(Grow(size_ * stride, table));
  for (int64_t row = size_ - 1; row > 0; --row) {
    std::memmove(pages_.data() + row * stride, pages_.data() + row * stride_, stride_);
  }
  stride_ = stride;
  return OkStatus();
}

}  // namespace shoal
