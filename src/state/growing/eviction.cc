#include "state/growing/eviction.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <vector>

#include "base/errors.h"
#include "base/hashes.h"
#include "base/log.h"
#include "base/threads.h"
#include "simd/elementwise.h"

namespace shoal {
namespace {

using IsVictim = FunctionRef<bool(const TableContents&, const RowHeader&)>;

// Calls `act` on each key of the map that is a victim, both as it is found and under the lock for
// writing.
void Sweep(SharedContents& table, MapOfContents map, IsVictim is_victim,
           FunctionRef<void(TableContents&, RowHeader&)> act) {
  std::vector<int64_t> victims;
  for (RowWalk walk; !walk.is_done(); victims.clear()) {
    {
      const auto contents = table.Read();
      walk.Advance((*contents.*map)(), [&](const RowHeader& header) {
        if (is_victim(*contents, header)) victims.push_back(header.key);
      });
    }
    if (victims.empty()) continue;
    const auto contents = table.Write();
    const RowMap& rows = (*contents.*map)();
    for (const int64_t key : victims) rows.Prefetch(key);
    for (const int64_t key : victims) {
      const uint32_t row = rows.Find(key);
      if (row != RowMap::kNoRow && is_victim(*contents, rows[row])) act(*contents, rows[row]);
    }
    contents->Trim();
  }
}

void EvictKey(SharedContents& table, MapOfContents map, TableContents& contents, int64_t key) {
  contents.Remove(key);
  if (map == &TableContents::rows) table.evictions.fetch_add(1, std::memory_order_relaxed);
}

void RemoveVictims(SharedContents& table, MapOfContents map, IsVictim is_victim) {
  Sweep(table, map, is_victim, [&](TableContents& contents, const RowHeader& header) {
    EvictKey(table, map, contents, header.key);
  });
}

// A key's age counts from the first eviction that finds it without a step.
void EvictByAge(SharedContents& table, MapOfContents map) {
  const int64_t steps_to_live = table.spec().steps_to_live;
  const auto is_due = [&](const TableContents& contents, const RowHeader& header) {
    return contents.next_step() > 0 &&
           (header.version == kNoStep || contents.next_step() - header.version > steps_to_live);
  };
  Sweep(table, map, is_due, [&](TableContents& contents, RowHeader& header) {
    if (header.version == kNoStep) return contents.Date(header);
    EvictKey(table, map, contents, header.key);
  });
}

void EvictByNorm(SharedContents& table) {
  const TableSpec& spec = table.spec();
  const simd::Loop widen = simd::FindCast(spec.dtype, DType::kFloat64);
  std::vector<double> values(spec.dim);
  RemoveVictims(table, &TableContents::rows, [&](const TableContents&, const RowHeader& header) {
    widen(values.data(), {{header.payload()}}, spec.dim);
    double squares = 0;
    for (const double value : values) squares += value * value;
    return squares / 2 < spec.l2_threshold;
  });
}

// The cap takes the lowest first. A hash of the key breaks ties, so that any share can be taken.
using Worth = std::tuple<int64_t, int64_t, uint64_t>;

Worth WorthOf(const TableSpec& spec, const RowHeader& header) {
  const int64_t count = header.count;
  const uint64_t tie = FingerprintCat64(0, header.key);
  return spec.evicts_oldest ? Worth(header.version, count, tie) : Worth(count, header.version, tie);
}

// Evicts about that share of the map's keys, as judged from a sample.
void EvictShare(SharedContents& table, MapOfContents map, double share) {
  constexpr int64_t kSampleRows = 4096;
  std::vector<Worth> sample;
  {
    const auto contents = table.Read();
    const RowMap& rows = (*contents.*map)();
    const int64_t count = std::min(rows.size(), kSampleRows);
    for (int64_t i = 0; i < count; ++i) {
      sample.push_back(WorthOf(table.spec(), rows[i * rows.size() / count]));
    }
  }
  if (sample.empty()) return;
  const auto last = sample.begin() + std::llround(share * static_cast<double>(sample.size() - 1));
  std::ranges::nth_element(sample, last);
  RemoveVictims(table, map, [&](const TableContents&, const RowHeader& header) {
    return WorthOf(table.spec(), header) <= *last;
  });
}

void EvictStale(SharedContents& table) {
  if (table.spec().steps_to_live > 0) {
    for (const MapOfContents map : kBothMaps) EvictByAge(table, map);
  }
  if (table.spec().l2_threshold > 0) EvictByNorm(table);
}

bool IsAboveCap(const SharedContents& table) {
  const int64_t cap = table.spec().max_bytes;
  return cap > 0 && std::cmp_greater(table.Read()->growing_bytes(), cap);
}

// It aims a tenth below the cap, so that each pass over the table pays for many insertions.
void EvictToCap(SharedContents& table) {
  const double aim = 0.9 * static_cast<double>(table.spec().max_bytes);
  while (IsAboveCap(table)) {
    table.Write()->Trim();
    const auto bytes = static_cast<double>(table.Read()->growing_bytes());
    if (bytes <= aim) return;
    // Waiting keys have the lowest counts, so none would ever be admitted if they went first.
    for (const MapOfContents map : kBothMaps) EvictShare(table, map, 1 - aim / bytes);
  }
}

void EvictIfAboveCap(SharedContents& table) {
  const std::lock_guard lock(table.eviction_mutex);
  if (!IsAboveCap(table)) return;
  EvictStale(table);
  EvictToCap(table);
}

}  // namespace

int64_t Evict(SharedContents& table) {
  const std::lock_guard lock(table.eviction_mutex);
  const int64_t before = table.evictions;
  EvictStale(table);
  EvictToCap(table);
  return table.evictions - before;
}

void KeepWithinCap(const std::shared_ptr<SharedContents>& table, size_t growing_bytes) {
  const auto cap = static_cast<size_t>(table->spec().max_bytes);
  if (cap == 0 || growing_bytes <= cap) return;
  if (growing_bytes > cap + cap / 4) return EvictIfAboveCap(*table);
  if (table->is_eviction_scheduled.exchange(true)) return;
  ScheduleBlocking([table] {
    table->is_eviction_scheduled = false;
    try {
      EvictIfAboveCap(*table);
    } catch (...) {
      Log(LogLevel::kWarning, "an eviction failed: ", CurrentExceptionStatus().message());
    }
  });
}

}  // namespace shoal
