#include "state/growing/row_index.h"

#include <algorithm>
#include <iterator>

#include "base/random.h"

namespace shoal {
namespace {

constexpr int kFewestSlotBits = 9;
constexpr int kMostSlotBits = 14;

template <typename Entry>
void AppendUsed(std::span<Entry> slots, std::vector<Entry>& entries) {
  std::ranges::copy_if(slots, std::back_inserter(entries),
                       [](const Entry& entry) { return entry.row != RowIndex::kNoRow; });
}

// The last of the bits that the hashes of a piece of that depth have in common.
uint32_t LastCommonBit(int depth) { return uint32_t{1} << (32 - depth); }

}  // namespace

RowIndex::RowIndex() : seed_(RandomId()), slot_bits_(kFewestSlotBits) {
  ResizeFor(slots_in_piece());
  StartPiece(0, {});
}

void RowIndex::Insert(uint32_t hash, uint32_t row) {
  while (4 * pieces_[PieceOf(hash)].size >= 3 * slots_in_piece()) Grow(PieceOf(hash));
  Place({hash, row});
}

void RowIndex::Erase(uint32_t hash, uint32_t row) {
  const uint32_t number = PieceOf(hash);
  const std::span<Entry> slots = SlotsOf(number);
  const size_t mask = slots.size() - 1;
  size_t hole = &Probe(hash, [row](uint32_t other) { return other == row; }) - slots.data();
  // An entry moves back into the hole if its search passes there.
  for (size_t next = (hole + 1) & mask; slots[next].row != kNoRow; next = (next + 1) & mask) {
    if (((next - HomeOf(slots[next].hash)) & mask) < ((next - hole) & mask)) continue;
    slots[hole] = slots[next];
    hole = next;
  }
  slots[hole] = {};
  --pieces_[number].size;
  while (MergeIfSparse(PieceOf(hash))) continue;
}

void RowIndex::Trim() {
  int bits = slot_bits_;
  while (bits > kFewestSlotBits && 4 * pieces_[0].size <= size_t{1} << bits) --bits;
  if (pieces_.size() > 1 || bits == slot_bits_) return;
  std::vector<Entry> entries;
  AppendUsed(SlotsOf(0), entries);
  slot_bits_ = bits;
  StartPiece(0, {});
  for (const Entry& entry : entries) Place(entry);
  ResizeFor(slots_in_piece());
}

void RowIndex::Renumber(uint32_t hash, uint32_t from, uint32_t to) {
  Probe(hash, [from](uint32_t row) { return row == from; }).row = to;
}

void RowIndex::Place(const Entry& entry) {
  Probe(entry.hash, [](uint32_t /*row*/) { return false; }) = entry;
  ++pieces_[PieceOf(entry.hash)].size;
}

void RowIndex::ResizeFor(size_t slots) {
  pages_.Resize(PageRun::SizeFor(slots * sizeof(Entry))).ThrowIfError();
}

void RowIndex::StartPiece(uint32_t number, const Piece& piece) {
  pieces_[number] = piece;
  std::ranges::fill(SlotsOf(number), Entry{});
  PointTo(number);
}

void RowIndex::PointTo(uint32_t number) {
  const Piece& piece = pieces_[number];
  std::fill_n(&directory_[uint64_t{piece.lowest_hash} >> (32 - depth_)],
              size_t{1} << (depth_ - piece.depth), number);
}

void RowIndex::Grow(uint32_t number) {
  const Piece full = pieces_[number];
  std::vector<Entry> entries;
  entries.reserve(full.size);
  AppendUsed(SlotsOf(number), entries);
  ResizeFor((pieces_.size() + 1) * slots_in_piece());
  if (slot_bits_ < kMostSlotBits) {
    ++slot_bits_;
    StartPiece(number, {});
  } else {
    const int depth = full.depth + 1;
    if (depth > depth_) {
      std::vector<uint32_t> doubled(2 * directory_.size());
      for (size_t i = 0; i < doubled.size(); ++i) doubled[i] = directory_[i / 2];
      directory_ = std::move(doubled);
      ++depth_;
    }
    pieces_.emplace_back();
    StartPiece(number, {full.lowest_hash, depth});
    StartPiece(pieces_.size() - 1, {full.lowest_hash | LastCommonBit(depth), depth});
  }
  for (const Entry& entry : entries) Place(entry);
}

bool RowIndex::MergeIfSparse(uint32_t number) {
  const Piece piece = pieces_[number];
  if (piece.depth == 0) return false;
  const uint32_t twin = PieceOf(piece.lowest_hash ^ LastCommonBit(piece.depth));
  if (pieces_[twin].depth != piece.depth) return false;
  if (2 * (piece.size + pieces_[twin].size) > slots_in_piece()) return false;
  const uint32_t kept = std::min(number, twin);
  const uint32_t freed = std::max(number, twin);
  pieces_[kept].lowest_hash &= ~LastCommonBit(piece.depth);
  --pieces_[kept].depth;
  PointTo(kept);
  for (const Entry& entry : SlotsOf(freed)) {
    if (entry.row != kNoRow) Place(entry);
  }
  if (const size_t last = pieces_.size() - 1; freed != last) {
    std::ranges::copy(SlotsOf(last), SlotsOf(freed).begin());
    pieces_[freed] = pieces_[last];
    PointTo(freed);
  }
  pieces_.pop_back();
  ResizeFor(pieces_.size() * slots_in_piece());
  return true;
}

}  // namespace shoal
