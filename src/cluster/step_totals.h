#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

namespace shoal {

// The steps of which a task has been the master: how long they took, and what they waited for.
// Thread-safe.
struct StepTotals {
  // The upper ends of all the buckets but the last, in microseconds.
  static constexpr std::array<int64_t, 16> kBounds = {
      100,    250,     500,     1'000,   2'500,     5'000,     10'000,    25'000,
      50'000, 100'000, 250'000, 500'000, 1'000'000, 2'500'000, 5'000'000, 30'000'000};

  void Add(int64_t whole, int64_t for_input, int64_t for_peers) {
    const auto* const bound = std::lower_bound(kBounds.begin(), kBounds.end(), whole / 1000);
    counts[bound - kBounds.begin()].fetch_add(1, std::memory_order_relaxed);
    nanos.fetch_add(whole, std::memory_order_relaxed);
    input_nanos.fetch_add(for_input, std::memory_order_relaxed);
    peer_nanos.fetch_add(for_peers, std::memory_order_relaxed);
  }

  std::array<std::atomic<int64_t>, kBounds.size() + 1> counts = {};
  std::atomic<int64_t> nanos = 0;
  // Parts of that, from a coarse clock.
  std::atomic<int64_t> input_nanos = 0;
  std::atomic<int64_t> peer_nanos = 0;
};

}  // namespace shoal
