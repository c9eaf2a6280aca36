#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <span>
#include <vector>

#include "base/guarded.h"
#include "kernel/table.h"

namespace shoal {

// Locks a table in 64 pieces, over which its rows are spread by a hash.
//
// A call joins the line for all the pieces that it needs at once, and gives up each when it is done
// with it. So two calls meet in the same order at every piece, which makes each atomic and rules
// out deadlock, and yet the second can start on the pieces that the first has left.
class RowLock {
 public:
  // A bit for each piece.
  using Pieces = uint64_t;
  static constexpr int kNumPieces = 64;
  static constexpr Pieces kAllPieces = ~Pieces{0};
  enum class Mode : uint8_t { kRead, kWrite };

  static int PieceOf(int64_t row) {
    return static_cast<int>((static_cast<uint64_t>(row) * 0x9E3779B97F4A7C15U) >> 58);
  }

  // A place in the line, which one thread uses.
  class Claim {
   public:
    Claim(RowLock& lock, Pieces pieces, Mode mode);
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

    // Whether this claim, or one shortly before it, found another in its way.
    bool is_contended() const { return is_contended_; }
    // Returns once those of its pieces are its own.
    void Await(Pieces pieces);
    void Release(Pieces pieces);

   private:
    friend class RowLock;
    RowLock& lock_;
    const Mode mode_;
    bool is_contended_ = false;
    // These two change only under the lock's mutex.
    Pieces claimed_;
    std::atomic<Pieces> blocked_ = 0;
    std::condition_variable unblocked_;
  };

  // Shows `visit` all of `rows`, each while its piece is held.
  void Visit(Mode mode, std::span<Tensor* const> arrays, std::span<const int64_t> rows,
             Table::VisitRows visit);

 private:
  struct Line {
    // Oldest first.
    std::vector<Claim*> claims;
    // For how many more claims the lock counts as contended.
    int contention = 0;
  };

  // Works out anew which pieces each claim must wait for, and wakes those that have gained some.
  static void Reconsider(Line& line);

  Guarded<Line> line_;
};

}  // namespace shoal
