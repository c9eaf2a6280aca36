#pragma once

#include "shoal/graph.h"

// A growing table counts every appearance of a key in a batch, but look-ups and optimizers remove
// repeats before an update sees the keys. The counts are found from the nodes that did so.
namespace shoal::builder {

// An int32 vector: how many of the batch's ids each of `keys` stands for. Null if each is one.
Output CountsOfKeys(const Output& keys);
// `keys`, which are distinct, as a tensor whose CountsOfKeys are `counts`.
Output WithCounts(const Output& keys, const Output& counts);

}  // namespace shoal::builder
