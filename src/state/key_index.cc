#include "state/key_index.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <bit>
#include <string>

#include "base/memory_limit.h"
#include "kernel/data_movement.h"
#include "tensor/string_arena.h"

namespace shoal {
namespace {

// Abseil's map is left broken if its allocator throws, so its memory is charged beforehand.
template <typename Key>
class HashedKeyIndex final : public KeyIndex {
 public:
  size_t bytes() const override { return charge_.bytes(); }
  bool HasRoomFor(int64_t count) const override {
    return SlotsFor(map_.size() + count) <= map_.capacity();
  }

  void Find(const Tensor& keys, int64_t first, std::span<int64_t> rows) const override {
    constexpr size_t kCachedBytes = 1 << 20;
    const int64_t count = std::ssize(rows);
    const int64_t last_prefetch = bytes() > kCachedBytes ? count - kPrefetchDistance : 0;
    for (int64_t i = 0; i < count; ++i) {
      if (i < last_prefetch) map_.prefetch(KeyAt(keys, first + i + kPrefetchDistance));
      const auto found = map_.find(KeyAt(keys, first + i));
      rows[i] = found == map_.end() ? kMissing : found->second;
    }
  }

  void AddMissing(const Tensor& keys, std::span<int64_t> rows,
                  FunctionRef<int64_t()> new_row) override {
    size_t size = map_.size();
    size_t text_bytes = text_bytes_;
    for (size_t i = 0; i < rows.size(); ++i) {
      if (rows[i] != kMissing) continue;
      ++size;
      text_bytes += TextBytes(KeyAt(keys, i));
    }
    const size_t slots = std::max(SlotsFor(size), map_.capacity());
    charge_.Resize(slots * kSlotBytes + text_bytes, "the keys of a table").ThrowIfError();
    if (slots > map_.capacity()) map_.reserve(size);
    for (size_t i = 0; i < rows.size(); ++i) {
      if (rows[i] != kMissing) continue;
      const auto key = KeyAt(keys, i);
      const auto add = [&](const auto& construct) {
        construct(Key(key), new_row());
        text_bytes_ += TextBytes(key);
      };
      rows[i] = map_.lazy_emplace(key, add)->second;
    }
    Recharge();
  }

  void Remove(const Tensor& keys, FunctionRef<void(int64_t)> freed) override {
    for (int64_t i = 0; i < keys.size(); ++i) {
      const auto found = map_.find(KeyAt(keys, i));
      if (found == map_.end()) continue;
      freed(found->second);
      text_bytes_ -= TextBytes(KeyAt(keys, i));
      map_.erase(found);
    }
    Recharge();
  }

  void Export(FunctionRef<int64_t(int64_t)> position, Tensor& keys) const override {
    if constexpr (kIsText<Key>) {
      StringWriter out(keys);
      for (const auto& [key, row] : map_) out.Set(position(row), key);
    } else {
      for (const auto& [key, row] : map_) keys.mutable_data<Key>()[position(row)] = key;
    }
  }

 private:
  static constexpr size_t kSlotBytes = sizeof(std::pair<Key, int64_t>) + 1;

  static auto KeyAt(const Tensor& keys, size_t i) {
    if constexpr (kIsText<Key>) {
      const TensorString& key = keys.data<TensorString>()[i];
      return absl::string_view(key.data(), key.size());
    } else {
      return keys.data<Key>()[i];
    }
  }
  // What a key takes outside its slot, with the allocator's header.
  static size_t TextBytes(int64_t /*key*/) { return 0; }
  static size_t TextBytes(absl::string_view key) { return key.size() < 16 ? 0 : key.size() + 24; }
  // The map is at most seven eighths full.
  static size_t SlotsFor(size_t size) { return std::bit_ceil(size + size / 7 + 1) - 1; }

  void Recharge() {
    const size_t held = map_.capacity() * kSlotBytes + text_bytes_;
    if (held < charge_.bytes()) return charge_.Remove(charge_.bytes() - held);
    charge_.AddUnchecked(held - charge_.bytes());
  }

  absl::flat_hash_map<Key, int64_t> map_;
  size_t text_bytes_ = 0;
  MemoryCharge charge_;
};

}  // namespace

std::unique_ptr<KeyIndex> KeyIndex::For(DType dtype) {
  if (dtype == DType::kString) return std::make_unique<HashedKeyIndex<std::string>>();
  return std::make_unique<HashedKeyIndex<int64_t>>();
}

}  // namespace shoal
