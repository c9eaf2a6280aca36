#include "tensorflow/services/dialect.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "base/errors.h"
#include "graph/later_attrs.h"
#include "ops/builtin_ops.h"
#include "tensorflow/services/protocol.h"

namespace shoal::interop {
namespace {

uint64_t Combine(uint64_t a, uint64_t b) {
  return a ^ (b + 0x9e3779b97f4a7800 + (a << 10) + (a >> 4));
}

}  // namespace

Dialect ChooseDialect(StockDialect setting, bool looks_like_2) {
  const bool is_2 = setting == StockDialect::kAuto ? looks_like_2 : setting == StockDialect::k2;
  return is_2 ? Dialect::k2 : Dialect::k1_14;
}

Dialect DialectOfProducer(StockDialect setting, int producer) {
  constexpr int kProducerOf1_14 = 38;
  // A graph that was written by hand may have no version.
  return ChooseDialect(setting, producer == 0 || producer > kProducerOf1_14);
}

void FitAttrs(NodeDef& node, Dialect dialect) {
  if (dialect == Dialect::k1_14) DropLaterAttrs(node, BuiltinOps());
}

uint64_t Hash64(std::string_view bytes) {
  constexpr uint64_t kSeed = 0xDECAFCAFFE;
  constexpr uint64_t kMultiplier = 0xc6a4a7935bd1e995;
  const auto fold = [](uint64_t bits) { return bits ^ (bits >> 47); };
  uint64_t hash = kSeed ^ (bytes.size() * kMultiplier);
  while (!bytes.empty()) {
    uint64_t word = 0;
    const size_t size = std::min(bytes.size(), sizeof(word));
    std::memcpy(&word, bytes.data(), size);
    bytes.remove_prefix(size);
    hash ^= size == sizeof(word) ? fold(word * kMultiplier) * kMultiplier : word;
    hash *= kMultiplier;
  }
  return fold(fold(hash) * kMultiplier);
}

std::string KeyPrefix(std::string_view send_device, uint64_t send_incarnation,
                      std::string_view recv_device, std::string_view name) {
  return StrCat(send_device, ';', Hex(send_incarnation), ';', recv_device, ';', name, ';');
}

std::string EdgeKey(std::string_view prefix, std::span<const KeyedUse::Loop> loops,
                    Dialect dialect) {
  uint64_t frame = 0;
  int64_t iteration = 0;
  std::string path;
  for (const KeyedUse::Loop& loop : loops) {
    if (dialect == Dialect::k2) {
      frame = Combine(frame, Combine(iteration, Hash64(loop.frame_name)));
    } else {
      path += StrCat(';', iteration, ';', loop.frame_name);
      frame = Hash64(path);
    }
    iteration = loop.iteration;
  }
  return StrCat(prefix, frame, ':', iteration);
}

Result<uint64_t> SenderIncarnationOf(std::string_view key) {
  constexpr size_t kNumParts = 5;
  std::array<std::string_view, kNumParts> parts;
  std::string_view rest = key;
  for (std::string_view& part : parts) {
    part = rest.substr(0, rest.find(';'));
    rest.remove_prefix(std::min(rest.size(), part.size() + 1));
  }
  const auto& [sender, hex, receiver, name, iteration] = parts;
  uint64_t incarnation = 0;
  const auto parsed = std::from_chars(hex.data(), hex.data() + hex.size(), incarnation, 16);
  if (parsed.ec == std::errc() && parsed.ptr == hex.data() + hex.size() && rest.empty() &&
      sender.starts_with("/job:") && receiver.starts_with("/job:") && !name.empty() &&
      iteration.find(':') != std::string_view::npos) {
    return incarnation;
  }
  return InvalidArgument("'", key, "' is not a rendezvous key");
}

std::string EdgeName(const Attrs& end, bool is_send) {
  std::string name = StrCat("edge_", end[is_send ? "port" : "peer_port"].AsInt(), '_',
                            end["tensor_name"].AsString());
  std::replace(name.begin(), name.end(), ';', '_');
  return name;
}

}  // namespace shoal::interop
