#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "state/growing/pages.h"

namespace shoal {

// Finds the number of a key's row. It holds 32 bits of each key's hash and leaves the key itself to
// the row, so an entry takes eight bytes and no key is reserved.
//
// It is a directory of small pieces with linear probing. One that is full splits in two, so no
// insertion waits for more than one small rehash. A probe reads one cache line, on a huge page if
// the table is large; a general hash set reads two or three, which doubles the cost of a look-up.
// Its const methods may run at the same time.
class RowIndex {
 public:
  static constexpr uint32_t kNoRow = UINT32_MAX;

  RowIndex();

  // The hashes are twice as dense at one end of their range as at the other. The pieces then fill
  // up one after another, where an even hash would have them all split within a few steps.
  uint32_t HashOf(int64_t key) const {
    const __uint128_t product = __uint128_t{static_cast<uint64_t>(key) ^ seed_} * kGoldenRatio;
    const uint64_t even = (static_cast<uint64_t>(product ^ (product >> 64)) * kGoldenRatio) >> 32;
    return static_cast<uint32_t>((2 * even + (even * even >> 32)) / 3);
  }

  // GCC drops a call that only prefetches, unless it has been inlined by then.
  [[gnu::always_inline]] void Prefetch(uint32_t hash) const {
    __builtin_prefetch(&SlotsOf(PieceOf(hash))[HomeOf(hash)]);
  }
  // The first row with that hash for which is_match(row) holds, or kNoRow.
  template <typename IsMatch>
  uint32_t Find(uint32_t hash, const IsMatch& is_match) const {
    return Probe(hash, is_match).row;
  }

  // If this throws, nothing has changed.
  void Insert(uint32_t hash, uint32_t row);
  // For these two, the entry must be there.
  void Erase(uint32_t hash, uint32_t row);
  void Renumber(uint32_t hash, uint32_t from, uint32_t to);

  // Gives back the memory of an index that has become very small.
  void Trim();
  size_t bytes() const { return pages_.size(); }

 private:
  static constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;

  struct Entry {
    uint32_t hash = 0;
    uint32_t row = kNoRow;
  };
  // It holds the hashes that begin with the first `depth` bits of `lowest_hash`.
  struct Piece {
    uint32_t lowest_hash = 0;
    int depth = 0;
    size_t size = 0;
  };

  size_t slots_in_piece() const { return size_t{1} << slot_bits_; }
  uint32_t PieceOf(uint32_t hash) const { return directory_[uint64_t{hash} >> (32 - depth_)]; }
  std::span<Entry> SlotsOf(size_t piece) const {
    return {reinterpret_cast<Entry*>(pages_.data()) + (piece << slot_bits_), slots_in_piece()};
  }
  size_t HomeOf(uint32_t hash) const { return (hash * kGoldenRatio) >> (64 - slot_bits_); }
  // The entry that matches, or the empty slot that ends the search.
  template <typename IsMatch>
  Entry& Probe(uint32_t hash, const IsMatch& is_match) const {
    const std::span<Entry> slots = SlotsOf(PieceOf(hash));
    for (size_t slot = HomeOf(hash);; slot = (slot + 1) & (slots.size() - 1)) {
      Entry& entry = slots[slot];
      if (entry.row == kNoRow || (entry.hash == hash && is_match(entry.row))) return entry;
    }
  }

  void Place(const Entry& entry);
  void ResizeFor(size_t slots);
  // Makes the directory lead to the piece, and empties it.
  void StartPiece(uint32_t number, const Piece& piece);
  void PointTo(uint32_t number);
  void Grow(uint32_t number);
  bool MergeIfSparse(uint32_t number);

  // The data cannot know it, so no choice of keys makes the probes long.
  uint64_t seed_;
  // It changes only while there is one piece.
  int slot_bits_;
  int depth_ = 0;
  // The piece for each value of a hash's first depth_ bits.
  std::vector<uint32_t> directory_ = {0};
  std::vector<Piece> pieces_ = {{}};
  // The slots of the pieces, end to end.
  PageRun pages_;
};

}  // namespace shoal
