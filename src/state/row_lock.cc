#include "state/row_lock.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/spin.h"

namespace shoal {
namespace {

// Fewer rows than this take no longer than handing pieces to another thread does.
constexpr int64_t kMinBatchRows = 256;
constexpr int64_t kMaxBatches = 8;
constexpr int kContendedClaims = 16;
constexpr int64_t kPieceSpinNanos = 20'000;

// Rows in the order of their pieces, and within a piece in the order that they had.
struct RowsByPiece {
  explicit RowsByPiece(std::span<const int64_t> given) : rows(given.size()), positions(rows) {
    for (const int64_t row : given) ++starts[RowLock::PieceOf(row) + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    auto next = starts;
    for (int64_t i = 0; i < std::ssize(given); ++i) {
      const int64_t place = next[RowLock::PieceOf(given[i])]++;
      rows[place] = given[i];
      positions[place] = i;
    }
  }

  IndexList rows;
  IndexList positions;
  std::array<int64_t, RowLock::kNumPieces + 1> starts = {};
};

}  // namespace

RowLock::Claim::Claim(RowLock& lock, Pieces pieces, Mode mode)
    : lock_(lock), mode_(mode), claimed_(pieces) {
  auto line = lock_.line_.Lock();
  line->claims.push_back(this);
  Reconsider(*line);
  const bool is_blocked = blocked_.load(std::memory_order_relaxed) != 0;
  line->contention = is_blocked ? kContendedClaims : std::max(0, line->contention - 1);
  is_contended_ = line->contention > 0;
}

RowLock::Claim::~Claim() {
  auto line = lock_.line_.Lock();
  std::erase(line->claims, this);
  Reconsider(*line);
}

void RowLock::Claim::Await(Pieces pieces) {
  const auto has_them = [&] { return (blocked_.load(std::memory_order_acquire) & pieces) == 0; };
  Spin spin(kPieceSpinNanos);
  do {
    if (has_them()) return;
  } while (spin.Again());
  auto line = lock_.line_.Lock();
  unblocked_.wait(line.lock(), has_them);
}

void RowLock::Claim::Release(Pieces pieces) {
  auto line = lock_.line_.Lock();
  claimed_ &= ~pieces;
  Reconsider(*line);
}

void RowLock::Reconsider(Line& line) {
  Pieces used = 0;
  Pieces written = 0;
  for (Claim* claim : line.claims) {
    const bool writes = claim->mode_ == Mode::kWrite;
    const Pieces blocked = claim->claimed_ & (writes ? used : written);
    if (claim->blocked_.load(std::memory_order_relaxed) != blocked) {
      claim->blocked_.store(blocked, std::memory_order_release);
      claim->unblocked_.notify_one();
    }
    used |= claim->claimed_;
    if (writes) written |= claim->claimed_;
  }
}

void RowLock::Visit(Mode mode, std::span<Tensor* const> arrays, std::span<const int64_t> rows,
                    Table::VisitRows visit) {
  const int64_t count = std::ssize(rows);
  const bool is_one_batch = count < 2 * kMinBatchRows;
  Pieces needed = is_one_batch ? 0 : kAllPieces;
  for (int64_t i = 0; i < count && needed != kAllPieces; ++i) {
    needed |= Pieces{1} << PieceOf(rows[i]);
  }
  Claim claim(*this, needed, mode);
  // Sorting the rows pays only if there is someone to take turns with.
  if (is_one_batch || !claim.is_contended()) {
    claim.Await(needed);
    return visit({arrays, rows, {}});
  }

  const RowsByPiece sorted(rows);
  Pieces unused = 0;
  for (int piece = 0; piece < kNumPieces; ++piece) {
    if (sorted.starts[piece] == sorted.starts[piece + 1]) unused |= Pieces{1} << piece;
  }
  if (unused != 0) claim.Release(unused);
  const int64_t batch_rows = std::max(kMinBatchRows, count / kMaxBatches);
  for (int piece = 0; sorted.starts[piece] < count;) {
    const int64_t begin = sorted.starts[piece];
    Pieces batch = 0;
    while (piece < kNumPieces && sorted.starts[piece] - begin < batch_rows) {
      batch |= Pieces{1} << piece++;
    }
    const int64_t size = sorted.starts[piece] - begin;
    claim.Await(batch);
    visit({arrays, std::span(sorted.rows).subspan(begin, size),
           std::span(sorted.positions).subspan(begin, size)});
    claim.Release(batch);
  }
}

}  // namespace shoal
