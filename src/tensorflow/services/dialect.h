#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "exec/keyed_edges.h"
#include "shoal/graph_def.h"
#include "shoal/options.h"

// Where the releases of TensorFlow differ on the wire, and the keys of edges, which they affect.
namespace shoal::interop {

enum class Dialect : uint8_t { k1_14, k2 };

// What a peer's traffic suggests, unless `setting` says otherwise.
Dialect ChooseDialect(StockDialect setting, bool looks_like_2);
// Of the client that wrote a graph with this `producer` version.
Dialect DialectOfProducer(StockDialect setting, int producer);

// Drops the attrs that a stock task of that dialect does not know, where that changes no result.
void FitAttrs(NodeDef& node, Dialect dialect);

// MurmurHash64A, with stock's seed.
uint64_t Hash64(std::string_view bytes);

// The part of an edge's key that all iterations share.
std::string KeyPrefix(std::string_view send_device, uint64_t send_incarnation,
                      std::string_view recv_device, std::string_view name);
// `loops` are outermost first.
std::string EdgeKey(std::string_view prefix, std::span<const KeyedUse::Loop> loops,
                    Dialect dialect);
// Fails with kInvalidArgument if `key` is malformed.
Result<uint64_t> SenderIncarnationOf(std::string_view key);

// The name of one of our own plans' edges, the same at both of its ends.
std::string EdgeName(const Attrs& end, bool is_send);

}  // namespace shoal::interop
