#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "shoal/embedding_variable.h"
#include "shoal/graph.h"
#include "shoal/variable.h"

namespace shoal {

// Rows kept in one or more shards, which agree in all but their first axis.
class EmbeddingTable {
 public:
  // One of the two is null.
  struct Shard {
    Variable variable;
    Output tensor;
  };

  EmbeddingTable(const Variable& variable) : shards_{{.variable = variable}} {}
  EmbeddingTable(const Output& tensor) : shards_{{.tensor = tensor}} {}
  // These throw Error(kInvalidArgument) if there is no shard or the shards disagree.
  EmbeddingTable(const EmbeddingVariable& variable);
  EmbeddingTable(const PartitionedVariable& variable);
  explicit EmbeddingTable(std::vector<Shard> shards);

  const std::vector<Shard>& shards() const { return shards_; }

 private:
  std::vector<Shard> shards_;
};

// Which of n shards holds an id. An EmbeddingVariable has a rule of its own.
enum class PartitionStrategy : uint8_t {
  kMod,  // Id i is row i / n of shard i % n, which spreads the frequent low ids evenly.
  kDiv,  // Consecutive ids, as in the joined variable. Survives a change of n.
};

struct EmbeddingOptions {
  PartitionStrategy strategy = PartitionStrategy::kMod;
  // Longer rows are scaled down to this L2 norm.
  std::optional<Input> max_norm;
  std::string name;
  // For a safe look-up: only -1 stands for a missing value, and other negative ids are keys.
  bool keeps_negative_ids = false;
};

// The rows that `ids`, of any shape, name. Each shard is read on its own device, so only ids and
// rows travel, and its gradient is sparse.
Output EmbeddingLookup(const EmbeddingTable& table, const Output& ids,
                       const EmbeddingOptions& options = {});

// Bags of ids, of varying sizes, as vectors of equal length.
struct IdBags {
  Output ids;
  // The bag that each id is in, in rising order.
  Output bags;
  // One for each id; null for all ones.
  Output weights;
  // How many bags there are; null if they end with the last that has an id.
  Output count;
};

// What a bag's weighted sum is divided by: 1, its weights' sum, or their L2 norm.
enum class Combiner : uint8_t { kSum, kMean, kSqrtN };

// One row for each bag, of zeros if it is empty. A repeated id's row travels once.
// Rows of 16-bit floats are combined, and returned, as float32.
Output EmbeddingLookupSparse(const EmbeddingTable& table, const IdBags& bags, Combiner combiner,
                             const EmbeddingOptions& options = {});

// The same for bags as they come from data: in any order, and with negative ids for missing values.
// Those are dropped, and so are ids whose weights are not positive, unless the combiner is kSum.
// A bag that is then empty gets the row of `default_id`, or zeros. `bags.count` must be given.
Output SafeEmbeddingLookupSparse(const EmbeddingTable& table, const IdBags& bags, Combiner combiner,
                                 std::optional<int64_t> default_id = std::nullopt,
                                 const EmbeddingOptions& options = {
                                     .strategy = PartitionStrategy::kDiv});

// `x`, scaled down wherever its L2 norm over `axes` exceeds `max_norm`.
Output ClipByNorm(const Output& x, const Input& max_norm, const Input& axes);

}  // namespace shoal
