#include <algorithm>
#include <atomic>
#include <future>
#include <numeric>
#include <random>
#include <thread>

#include "state/counters.h"

namespace shoal {
namespace {

constexpr int64_t kTableRows = 4096;
constexpr int64_t kTableWidth = 64;

class LargeTable : public Counters {
 protected:
  LargeTable() {
    std::iota(all_rows.begin(), all_rows.end(), 0);
    // The first update of its rows is what puts a variable in pieces.
    CountRows(*table, {slot}, all_rows);
  }

  // Whether `other` can run to its end while an update of `keys` stands in its batch `batch`.
  bool Overlaps(Table::Keys keys, int batch, const std::function<void()>& other) {
    std::future<void> running;
    bool has_ended = false;
    CountRows(*table, {slot}, keys, [&] {
      if (batch-- != 0) return;
      running = std::async(std::launch::async, other);
      has_ended = running.wait_for(std::chrono::minutes(1)) == std::future_status::ready;
    });
    return has_ended;
  }

  std::vector<int32_t> Gather(const Table& from, Table::Keys keys) {
    std::vector<int32_t> counts(keys.size());
    const auto choose = [&](std::span<const Shape>) -> Result<Table::Keys> { return keys; };
    EXPECT_TRUE(IsOk(from.ReadRows(kInt, choose, [&](const Table::Rows& some) {
      for (int64_t i = 0; i < std::ssize(some.rows); ++i) {
        counts[some.PositionOf(i)] = some.arrays[0]->data<int32_t>()[some.rows[i] * kTableWidth];
      }
    })));
    return counts;
  }

  VariableCell* const table = NewVariable("table", {kTableRows, kTableWidth});
  VariableCell* const slot = NewVariable("slot", {kTableRows, kTableWidth});
  std::vector<int64_t> all_rows = std::vector<int64_t>(kTableRows);
};

TEST_F(LargeTable, DifferentRowsAreUpdatedAndReadAtTheSameTime) {
  ASSERT_NE(RowLock::PieceOf(1), RowLock::PieceOf(2));
  const std::vector<int64_t> one = {1};
  const std::vector<int64_t> two = {2};
  EXPECT_TRUE(Overlaps(one, 0, [&] { CountRows(*table, {slot}, two); }));
  EXPECT_TRUE(Overlaps(one, 0, [&] { EXPECT_EQ(Gather(*slot, two), std::vector{2}); }));
}

TEST_F(LargeTable, AValueThatWasReadDoesNotChange) {
  const Tensor before = table->Read(kInt).ValueOrThrow();
  CountRows(*table, {slot}, all_rows);
  EXPECT_EQ(before.values<int32_t>()[0], 1);
  EXPECT_EQ(table->Read(kInt)->values<int32_t>()[0], 2);
}

TEST_F(LargeTable, NoUpdateIsLostOrSeenInPart) {
  constexpr int kWorkers = 4;
  constexpr int kUpdates = 100;
  std::atomic<int> working = kWorkers;
  std::vector<std::jthread> threads;
  for (int worker = 0; worker < kWorkers; ++worker) {
    threads.emplace_back([&, worker, keys = all_rows]() mutable {
      std::shuffle(keys.begin(), keys.end(), std::mt19937(worker));
      for (int i = 0; i < kUpdates; ++i) {
        CountRows(*table, {slot}, keys, [] { std::this_thread::yield(); });
      }
      --working;
    });
  }
  const auto expect_even = [](const Tensor& value) {
    int uneven = 0;
    for (int64_t row = 0; row < kTableRows; ++row) {
      uneven += value.data<int32_t>()[row * kTableWidth] != value.data<int32_t>()[0] ? 1 : 0;
    }
    EXPECT_EQ(uneven, 0);
  };
  for (int round = 0; working > 0; ++round) {
    const std::vector<int32_t> seen = Gather(round % 2 == 0 ? *table : *slot, all_rows);
    EXPECT_EQ(std::count(seen.begin(), seen.end(), seen[0]), kTableRows);
    if (round % 8 == 0) expect_even(VariableCell::ReadLock(*slot).value());
    if (round % 16 == 0) expect_even(table->Read(kInt).ValueOrThrow());
  }
  threads.clear();
  const std::vector<int32_t> total(kTableRows, 1 + kWorkers * kUpdates);
  EXPECT_EQ(Gather(*table, all_rows), total);
  EXPECT_EQ(Gather(*slot, all_rows), total);
}

TEST(RowLock, ALaterCallStartsOnThePiecesThatAnEarlierOneHasLeft) {
  using enum RowLock::Mode;
  RowLock lock;
  {
    const RowLock::Claim first(lock, RowLock::kAllPieces, kWrite);
    EXPECT_FALSE(first.is_contended());
    EXPECT_TRUE(RowLock::Claim(lock, 1, kRead).is_contended());
  }
  std::vector<int64_t> rows(kTableRows);
  std::iota(rows.begin(), rows.end(), 0);
  std::promise<void> has_started;
  std::jthread later;
  int batches = 0;
  lock.Visit(kWrite, {}, rows, [&](const Table::Rows&) {
    if (++batches != 2) return;
    later = std::jthread([&] {
      bool is_first = true;
      lock.Visit(kWrite, {}, rows, [&](const Table::Rows&) {
        if (std::exchange(is_first, false)) has_started.set_value();
      });
    });
    EXPECT_EQ(has_started.get_future().wait_for(std::chrono::minutes(1)),
              std::future_status::ready);
  });
  EXPECT_GT(batches, 2);
}

}  // namespace
}  // namespace shoal
