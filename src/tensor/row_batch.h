#pragma once

#include <cstdint>
#include <string>
#include <vector>

// Some of a growing table's contents, on their way to or from a file.
namespace shoal {

// Keys fall into fixed groups, and group g lies in shard g % n, whatever n is.
inline constexpr int kNumKeyGroups = 1000;
inline int GroupOfKey(int64_t key) {
  const auto remainder = static_cast<int>(key % kNumKeyGroups);
  return remainder < 0 ? remainder + kNumKeyGroups : remainder;
}

// The version of a key that no update has given a step.
inline constexpr int64_t kNoStep = -1;

// Keys, with the step of each one's last update and how often it has appeared in updates.
struct KeyUsage {
  std::vector<int64_t> keys;
  std::vector<int64_t> versions;
  std::vector<int64_t> counts;
};

// Its memory lies outside the memory limit, so that a task which is full can still save.
struct RowBatch {
  KeyUsage rows;
  // The bytes of those keys' values, and then those of each slot.
  std::vector<std::string> columns;
  // Keys that wait for admission.
  KeyUsage waiting;
  std::vector<int64_t> removed;
};

// How many keys of each of those kinds there are.
struct KeyCounts {
  int64_t rows = 0;
  int64_t waiting = 0;
  int64_t removed = 0;
};

}  // namespace shoal
