#include "storage/checkpoint/index_cache.h"

#include <algorithm>
#include <chrono>
#include <list>
#include <set>
#include <string>
#include <thread>
#include <utility>

#include "base/errors.h"
#include "base/guarded.h"
#include "base/per_process.h"
#include "base/threads.h"

namespace shoal {
namespace {

constexpr size_t kMaxCachedIndexes = 16;
constexpr std::chrono::seconds kIndexIdleTime(5);

// A file that is written twice within one tick of its file system's clock may keep its stamp.
int64_t LongestTickNanos(const FileStamp& stamp) {
  const bool counts_fractions = stamp.changed_nanos % 1'000'000'000 != 0;
  return counts_fractions ? 50'000'000 : 2'500'000'000;
}

// What one path was last found to hold.
struct CachedIndex {
  std::shared_ptr<const LoadedIndex> loaded;
  FileStamp stamp;
  int64_t stamp_first_seen = 0;
  // The file is compared with these bytes until it has still had them a tick later. From then on
  // any change shows in the stamp.
  std::optional<std::string> unsettled_bytes;
};

class IndexCache {
 public:
  std::shared_ptr<Guarded<CachedIndex>> SlotFor(const std::string& path) {
    std::list<Slot> evicted;
    auto state = state_.Lock();
    if (!state->sweeping) {
      StartThread("shoal-indexes", [this] { Sweep(); });
      state->sweeping = true;
    }
    std::list<Slot>& slots = state->slots;
    const auto found = std::find_if(slots.begin(), slots.end(),
                                    [&](const Slot& slot) { return slot.path == path; });
    if (found != slots.end()) {
      slots.splice(slots.begin(), slots, found);
    } else {
      slots.push_front({path, std::make_shared<Guarded<CachedIndex>>()});
    }
    if (slots.size() > kMaxCachedIndexes) evicted.splice(evicted.end(), slots, --slots.end());
    slots.front().was_used = true;
    return slots.front().cached;
  }

 private:
  struct Slot {
    std::string path;
    std::shared_ptr<Guarded<CachedIndex>> cached;
    // Since the last sweep.
    bool was_used = true;
  };
  struct State {
    // The last that was used comes first.
    std::list<Slot> slots;
    bool sweeping = false;
  };

  // The thread ends once the cache is empty, so an idle process does not wake.
  void Sweep() {
    while (true) {
      std::this_thread::sleep_for(kIndexIdleTime);
      auto state = state_.Lock();
      for (auto slot = state->slots.begin(); slot != state->slots.end();) {
        const bool stays = std::exchange(slot->was_used, false) || IsBeingRead(*slot);
        slot = stays ? std::next(slot) : state->slots.erase(slot);
      }
      state->sweeping = !state->slots.empty();
      if (!state->sweeping) return;
    }
  }

  // One op of a restore may take longer than the idle time.
  static bool IsBeingRead(const Slot& slot) {
    return slot.cached.use_count() > 1 || slot.cached->Lock()->loaded.use_count() > 1;
  }

  Guarded<State> state_;
};

}  // namespace

LoadedIndex::LoadedIndex(CheckpointIndex index) : index_(std::move(index)) {
  for (const auto& [name, whole] : index_.entries) {
    if (whole.slices.empty()) continue;
    std::vector<Part> parts;
    parts.reserve(whole.slices.size());
    for (const Region& slice : whole.slices) {
      parts.push_back(
          {&index_.entries.at(SliceKey(name, slice)), *ResolveRegion(slice, whole.shape)});
    }
    partitioned_.emplace(&whole, Sort(std::move(parts)));
  }
}

LoadedIndex::SortedParts LoadedIndex::Sort(std::vector<Part> parts) {
  SortedParts sorted = {.parts = std::move(parts)};
  if (sorted.parts[0].region.empty()) return sorted;
  size_t most_cuts = 0;
  for (size_t axis = 0; axis < sorted.parts[0].region.size(); ++axis) {
    std::set<int64_t> cuts;
    for (const Part& part : sorted.parts) cuts.insert(part.region[axis].start);
    if (cuts.size() > most_cuts) sorted.axis = axis;
    most_cuts = std::max(most_cuts, cuts.size());
  }
  std::stable_sort(sorted.parts.begin(), sorted.parts.end(), [&](const Part& a, const Part& b) {
    return a.region[sorted.axis].start < b.region[sorted.axis].start;
  });
  int64_t reach = 0;
  for (const Part& part : sorted.parts) {
    reach = std::max(reach, part.region[sorted.axis].end());
    sorted.reaches.push_back(reach);
  }
  return sorted;
}

std::vector<LoadedIndex::Part> LoadedIndex::PartsOf(const IndexEntry& whole) const {
  if (whole.slices.empty()) return {{&whole, WholeRegion(whole.shape)}};
  return partitioned_.at(&whole).parts;
}

std::vector<LoadedIndex::Part> LoadedIndex::PartsNear(const IndexEntry& whole,
                                                      const Region& region) const {
  if (whole.slices.empty() || region.empty()) return PartsOf(whole);
  const auto& [axis, parts, reaches] = partitioned_.at(&whole);
  const Extent wanted = region[axis];
  size_t i = std::upper_bound(reaches.begin(), reaches.end(), wanted.start) - reaches.begin();
  std::vector<Part> near;
  for (; i < parts.size() && parts[i].region[axis].start < wanted.end(); ++i) {
    near.push_back(parts[i]);
  }
  return near;
}

Result<std::shared_ptr<const LoadedIndex>> LoadIndex(File& file) {
  const auto slot = PerProcess<IndexCache>().SlotFor(file.path());
  // Held throughout, so that ops which start together parse the file once.
  auto cached = slot->Lock();
  const int64_t before_stamp = NowNanos();
  SHOAL_ASSIGN_OR_RETURN(const FileStamp stamp, file.Stamp());
  const int64_t after_stamp = NowNanos();
  const bool has_same_stamp = cached->loaded != nullptr && cached->stamp == stamp;
  if (has_same_stamp && !cached->unsettled_bytes) return cached->loaded;

  SHOAL_ASSIGN_OR_RETURN(std::string bytes, file.ReadToEnd());
  if (has_same_stamp && bytes == *cached->unsettled_bytes) {
    if (before_stamp - cached->stamp_first_seen > LongestTickNanos(stamp)) {
      cached->unsettled_bytes.reset();
    }
    return cached->loaded;
  }
  *cached = {};
  SHOAL_ASSIGN_OR_RETURN(CheckpointIndex index, CheckpointIndex::Decode(bytes, file.path()));
  *cached = {std::make_shared<const LoadedIndex>(std::move(index)), stamp, after_stamp,
             std::move(bytes)};
  return cached->loaded;
}

}  // namespace shoal
