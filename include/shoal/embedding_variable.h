#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "shoal/variable.h"

namespace shoal {

struct EmbeddingVariableOptions {
  // Goes under the name scope and is made unique.
  std::string name = "embedding";
  DType dtype = DType::kFloat32;
  bool trainable = true;
  // Up to 1,000 shards "<name>/part_<i>", or with 0 a single one under the name itself.
  int64_t num_shards = 0;

  // The row of key k starts as row k mod `num_initial_rows` of one draw from the initializer. A key
  // that has no row reads as that too, unless there is a filter.
  Initializer initializer = initializers::TruncatedNormal(0, 1);
  int64_t num_initial_rows = 4096;

  // The filter: a key gets its row once updates have had it this often. Until then, each of its
  // elements reads as `unadmitted_value`. 0 admits every key.
  int64_t min_count = 0;
  double unadmitted_value = 0;
  // If above 0, each shard counts waiting keys in a counting Bloom filter for this many, which
  // admits about `false_positive_rate` of them early. Otherwise they are counted one by one.
  int64_t expected_keys = 0;
  double false_positive_rate = 0.01;

  // A save evicts the keys that no update has touched for more than this many global steps, and the
  // rows whose half sum of squares is below the threshold. 0 means none.
  int64_t steps_to_live = 0;
  double l2_threshold = 0;
  // A cap on the memory of all the shards' keys and rows, which is kept in the background; 0 for
  // none. It evicts the keys that were updated least often or, with `evicts_oldest`, longest ago.
  int64_t max_bytes = 0;
  bool evicts_oldest = false;
};

// An embedding table in which any int64 is a key. A row is made by its first update, and reading
// makes none. Look-ups, optimizers and the Saver take it, or its shards, like any other variable;
// it cannot be read or assigned as a whole. See docs/growing-tables.md.
class EmbeddingVariable {
 public:
  // For each key, the global step of its last update or -1, and how often updates have had it.
  struct Usage {
    Output versions;
    Output counts;
  };
  struct Contents {
    Output keys;
    Output values;
    Usage usage;
  };

  // Throws Error(kInvalidArgument) for options that no table can have.
  EmbeddingVariable(const Graph& graph, int64_t dim, const EmbeddingVariableOptions& options = {});
  // From some or all of the shards of one table, or from their slots.
  explicit EmbeddingVariable(std::vector<Variable> shards);

  const std::vector<Variable>& shards() const { return shards_; }

  // An int64 scalar.
  Output RowCount() const;
  // It needs all the shards, in order.
  Usage UsageOf(const Output& keys) const;
  // A copy of all the rows, in no particular order.
  Contents Export() const;
  // Evicts now what a save would, and gives the number of rows that went.
  Output Evict() const;

 private:
  std::vector<Variable> shards_;
};

// The shard that holds each key, as an int32: floor(key mod 1000) mod `num_shards`.
Output ShardOfKeys(const Output& keys, int64_t num_shards);

}  // namespace shoal
