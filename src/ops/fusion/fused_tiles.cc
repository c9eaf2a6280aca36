#include "ops/fusion/fused_tiles.h"

#include <algorithm>

#include "base/guarded.h"
#include "base/parallel_for.h"

namespace shoal {
namespace {

using Form = ChainLayout::Form;

// A few tiles stay in the first-level cache.
constexpr int64_t kTileBytes = 4096;
constexpr int kTilesOnStack = 20;

// A short chain over arrays that are not in the cache takes small bites, so that the processor has
// reads of its inputs and writes of its result under way together, as a plain loop would.
int64_t BytesPerBite(int64_t num_members, size_t result_bytes) {
  constexpr int64_t kSmallestBite = 512;
  if (num_members < 2 || result_bytes < kStreamingBytes) return kTileBytes;
  return std::min(kTileBytes, num_members / 2 * kSmallestBite);
}

}  // namespace

Status FusedLink::Blame(const Status& cause) const {
  return BlameNode({.name = kernel->node().name, .op = &kernel->op()}, cause);
}

struct TiledChain::Pass {
  const ChainLayout& layout;
  // The members that are tiled.
  std::span<const int> members;
  char* out;
};

TiledChain::TiledChain(const Signature& types, std::vector<FusedLink> links)
    : links_(std::move(links)),
      num_inputs_(static_cast<int>(types.inputs.size())),
      last_reader_(result() + 1, -1) {
  for (const EdgeType input : types.inputs) sizes_.push_back(SizeOf(input.dtype));
  for (int member = 0; member < std::ssize(links_); ++member) {
    const FusedLink& link = links_[member];
    const Signature& own = link.kernel->node().types;
    dtype_ = (link.role == FusedRole::kUpdate ? own.inputs : own.outputs).back().dtype;
    sizes_.push_back(SizeOf(dtype_));
    if (link.role == FusedRole::kUpdate) sizes_[0] = SizeOf(dtype_);
    for (const int value : link.operands) last_reader_[value] = member;
  }
  tile_ = kTileBytes / static_cast<int64_t>(*std::max_element(sizes_.begin(), sizes_.end()));
  AssignTiles();
}

// Gives each member a tile that holds no value still to be read, by itself or later. The first few
// tiles are for stretched operands.
void TiledChain::AssignTiles() {
  std::vector<int> busy_until;
  for (int member = 0; member < std::ssize(links_); ++member) {
    auto tile = std::find_if(busy_until.begin(), busy_until.end(),
                             [&](int reader) { return reader < member; });
    if (tile == busy_until.end()) tile = busy_until.insert(tile, 0);
    *tile = last_reader_[num_inputs_ + member];
    tile_of_.push_back(simd::kMaxOperands + static_cast<int>(tile - busy_until.begin()));
  }
  num_tiles_ = simd::kMaxOperands + static_cast<int>(busy_until.size());
}

Status TiledChain::Run(const ChainLayout& layout, Tensor& out) const {
  int members[kMaxFusedMembers];
  size_t num_members = 0;
  for (int member = 0; member < std::ssize(links_); ++member) {
    if (layout.forms[num_inputs_ + member] == Form::kTiled) members[num_members++] = member;
  }
  const Pass pass = {layout, {members, num_members}, out.mutable_data<char>()};
  const int64_t work = std::max<int64_t>(1, std::ssize(pass.members));
  const int64_t grain = tile_ * std::max<int64_t>(4, 2 * simd::kGrainBytes / kTileBytes / work);
  const int64_t bite = tile_ * BytesPerBite(work, out.byte_size()) / kTileBytes;
  Guarded<Status> failure;
  ParallelFor(out.size(), grain, [&](int64_t begin, int64_t end) {
    if (!layout.Varies(result())) {
      const simd::Loop fill = simd::FindLoop(simd::Op::kCopy, dtype_);
      return fill(pass.out + begin * sizes_.back(), {{layout.data[result()]}, 1}, end - begin);
    }
    alignas(64) char few[kTilesOnStack * kTileBytes];
    Tensor many;
    if (num_tiles_ > kTilesOnStack) many = Tensor(DType::kUInt8, {num_tiles_ * kTileBytes});
    char* tiles = many.has_value() ? many.mutable_data<char>() : few;
    for (; begin < end; begin += bite) {
      if (Status status = RunTile(pass, tiles, begin, std::min(bite, end - begin)); !status.ok()) {
        *failure.Lock() = std::move(status);
        return;
      }
    }
  });
  return *failure.Lock();
}

Status TiledChain::RunTile(const Pass& pass, char* tiles, int64_t begin, int64_t count) const {
  const ChainLayout& layout = pass.layout;
  for (const int member : pass.members) {
    const FusedLink& link = links_[member];
    simd::Operands in;
    for (size_t i = 0; i < link.operands.size(); ++i) {
      const int value = link.operands[i];
      switch (layout.forms[value]) {
        case Form::kScalar:
        case Form::kUniform:
          in.data[i] = layout.data[value];
          in.repeated |= 1U << i;
          break;
        case Form::kWhole:
          in.data[i] = static_cast<const char*>(layout.data[value]) + begin * sizes_[value];
          break;
        case Form::kStretched:
          layout.walks[value]->Stretch(layout.data[value], sizes_[value], begin, count,
                                       tiles + i * kTileBytes, in, i);
          break;
        case Form::kTiled:
          in.data[i] = tiles + tile_of_[value - num_inputs_] * kTileBytes;
      }
    }
    if (link.check_domain != nullptr) {
      const Status status = link.check_domain(in.data[1], (in.repeated & 2U) != 0 ? 1 : count);
      if (!status.ok()) return link.Blame(status);
    }
    const bool is_last = num_inputs_ + member == result();
    link.loop(is_last ? pass.out + begin * sizes_.back() : tiles + tile_of_[member] * kTileBytes,
              in, count);
  }
  return OkStatus();
}

}  // namespace shoal
