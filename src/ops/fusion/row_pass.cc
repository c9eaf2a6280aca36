#include "ops/fusion/row_pass.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <numeric>

#include "base/memory_limit.h"
#include "base/parallel_for.h"
#include "kernel/window.h"
#include "simd/matmul.h"
#include "simd/reduce.h"

namespace shoal {
namespace {

// A few values of this size fit the second cache together.
constexpr int64_t kBlockBytes = 128 << 10;
constexpr int64_t kMinUnits = 8;
// It is not the number of cores, on which no result may depend.
constexpr int64_t kMinBlocks = 8;
constexpr int64_t kMaxShards = 16;
// Blocks of much fewer rows, on average, would not repay reading a product's matrix, or adding up
// its gradient.
constexpr int64_t kMinProductRows = 64;

int64_t BytesIn(const Shape& shape, DType dtype) {
  return std::min<int64_t>(shape.num_elements(), INT64_MAX / 1024) *
         static_cast<int64_t>(SizeOf(dtype));
}

}  // namespace

bool RowPass::Add(const Candidate& candidate) {
  const Member& member = *candidate.member;
  const RowRule rule = candidate.rule;
  const std::vector<EdgeType>& types = member.kernel->node().types.outputs;
  const auto is_pending = [&](int value) { return IsPending(value); };
  const bool follows = std::ranges::any_of(member.operands, is_pending);
  // The rules read integers, so none may be pending.
  const auto type = std::ranges::find_if(
      types, [](EdgeType each) { return IsFloating(each.dtype) || each.dtype == DType::kBool; });
  if (rule == RowRule::kNone || (rule == RowRule::kReshapes && !follows) || type == types.end()) {
    return false;
  }
  absl::InlinedVector<Token, 6> operands;
  for (const int value : member.operands) operands.push_back(values_[value]);
  RowCut cut = CutIntoRows(rule, *member.kernel, operands);
  // So few elements lie in the Tensor itself, where its reshapes could not share them.
  const auto is_tiny = [](const Shape& shape) { return shape.num_elements() <= 8; };
  if (cut.shapes.empty() ||
      (type->dtype == DType::kBool && std::ranges::any_of(cut.shapes, is_tiny)))
    return false;

  int64_t units = units_;
  int64_t bytes = 0;
  const auto include = [&](const Shape& shape, DType dtype) {
    units = std::gcd(units, shape.dim(0));
    bytes = std::max(bytes, BytesIn(shape, dtype));
  };
  for (const Shape& shape : cut.shapes) {
    if (!cut.sums) include(shape, type->dtype);
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    const Tensor& operand = operands[i].tensor;
    const State state = states_[member.operands[i]];
    if (state == State::kSummed || (state == State::kInBlocks && !cut.cuts[i])) return false;
    if (cut.cuts[i]) include(operand.shape(), operand.dtype());
  }
  const int64_t products = cut.weights * cut.rows;
  const bool is_of_batch = !cut.sums && cut.shapes[0].dim(0) == batch_ && bytes >= kBlockBytes / 8;
  if (!follows && !is_of_batch && bytes < kBlockBytes && products < simd::kGrainProducts / 4)
    return false;
  bytes = std::max(bytes, largest_bytes_);
  if (units < kMinUnits || bytes / units > 2 * kBlockBytes ||
      std::cmp_greater(bytes, MemoryLimit::OfProcess().bytes)) {
    return false;
  }
  const int64_t weights = weights_ + cut.weights;
  const int64_t least_rows = bytes / kBlockBytes * kMinProductRows / 2;
  if (weights > 0 && (products_ + products) / weights < least_rows) return false;

  units_ = units;
  largest_bytes_ = bytes;
  weights_ = weights;
  products_ += products;
  for (int i = 0; i < member.num_outputs; ++i) {
    const int value = member.first_value + i;
    if (!cut.settled.empty() && cut.settled[i].has_value()) {
      values_[value].tensor = std::move(cut.settled[i]);
    } else {
      values_[value].tensor = Tensor::Borrow(types[i].dtype, cut.shapes[i], nullptr, nullptr);
      states_[value] = cut.sums ? State::kSummed : State::kInBlocks;
    }
  }
  steps_.push_back({candidate, std::move(cut)});
  return true;
}

// What is read in the cache, or is never needed whole, saves a trip to memory. Products also save
// sharing each of them out among the cores.
bool RowPass::Pays(const std::vector<bool>& is_needed) const {
  if (products_ >= 2 * simd::kGrainProducts && steps_.size() > 1 && CountBlocks() > 1) return true;
  double saved = 0;
  for (const Step& step : steps_) {
    const auto bytes = [&](int value) {
      return static_cast<double>(
          BytesIn(values_[value].tensor.shape(), values_[value].tensor.dtype()));
    };
    const bool works = step.rule != RowRule::kReshapes;
    for (const int value : step.member->operands) {
      if (works && IsPending(value)) saved += bytes(value);
    }
    for (int i = 0; i < step.member->num_outputs; ++i) {
      const int value = step.member->first_value + i;
      if (works && IsPending(value) && !is_needed[value]) saved += bytes(value);
    }
  }
  return largest_bytes_ >= 4 * kBlockBytes && saved >= static_cast<double>(largest_bytes_) / 2;
}

int64_t RowPass::CountBlocks() const {
  const int64_t by_cache = (largest_bytes_ + kBlockBytes - 1) / kBlockBytes;
  const int64_t for_cores =
      weights_ > 0 ? std::min(kMinBlocks, products_ / weights_ / kMinProductRows) : kMinBlocks;
  return std::min(units_, std::max(by_cache, for_cores));
}

void RowPass::FindLastReads() {
  std::vector<bool> is_read(values_.size());
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    for (const int value : step->member->operands) {
      if (!is_read[value]) step->last_reads.push_back(value);
      is_read[value] = true;
    }
  }
}

void RowPass::AllocateWholes(const std::vector<bool>& is_needed, int64_t shards) {
  std::vector<int> sources(values_.size());
  std::iota(sources.begin(), sources.end(), 0);
  must_be_stretched_ = is_needed;
  for (const Step& step : steps_) {
    if (step.rule == RowRule::kReshapes) {
      sources[step.member->first_value] = sources[step.member->operands[0]];
    }
    if (step.takes_unstretched) continue;
    for (const int value : step.member->operands) must_be_stretched_[value] = true;
  }
  wholes_.resize(values_.size());
  for (size_t value = 0; value < values_.size(); ++value) {
    const Tensor& made = values_[sources[value]].tensor;
    Tensor& room = wholes_[sources[value]];
    if (states_[value] == State::kSummed) room = Tensor(made.dtype(), {shards, made.size()});
    if (states_[value] != State::kInBlocks || !is_needed[value]) continue;
    if (!room.has_value()) room = Tensor(made.dtype(), made.shape());
    wholes_[value] = room.Reshaped(values_[value].tensor.shape());
  }
}

Shape RowPass::ShapeIn(Block block, int value) const {
  Shape shape = values_[value].tensor.shape();
  if (states_[value] == State::kInBlocks)
    shape.set_dim(0, shape.dim(0) / units_ * (block.end - block.begin));
  return shape;
}

Tensor RowPass::PlaceIn(Block block, int value) const {
  const Tensor& whole = wholes_[value];
  if (!whole.has_value()) return {};
  const size_t offset = states_[value] == State::kSummed
                            ? whole.byte_size() / whole.dim(0) * block.shard
                            : whole.byte_size() / units_ * block.begin;
  return Tensor::Borrow(whole.dtype(), ShapeIn(block, value), whole.data<char>() + offset, nullptr);
}

bool RowPass::RunStep(const Step& step, Block block, std::span<Token> blocks) const {
  const Member& member = *step.member;
  absl::InlinedVector<Token, 6> operands;
  for (size_t i = 0; i < member.operands.size(); ++i) {
    const int value = member.operands[i];
    const Tensor& whole = values_[value].tensor;
    const int64_t rows = step.cut.cuts[i] ? whole.dim(0) / units_ : 0;
    operands.push_back({IsPending(value)   ? blocks[value].tensor
                        : step.cut.cuts[i] ? whole.Rows(block.begin * rows, block.end * rows)
                                           : whole});
  }
  for (const int value : step.last_reads) blocks[value].Reset();
  const std::span<Token> outputs = blocks.subspan(member.first_value, member.num_outputs);
  absl::InlinedVector<Tensor, 2> places;
  for (int i = 0; i < member.num_outputs; ++i)
    places.push_back(PlaceIn(block, member.first_value + i));

  if (step.rule == RowRule::kReshapes) {
    outputs[0].tensor = operands[0].tensor.Reshaped(ShapeIn(block, member.first_value));
  } else if (step.cut.only_stretches || step.rule == RowRule::kStretches) {
    outputs[0] = operands[member.op() == "Fill" ? 1 : 0];
  } else {
    KernelContext context(member.kernel->node(), operands, outputs);
    if (!step.cut.sums || block.starts_shard) context.set_places(places);
    if (step.cut.run_block) {
      step.cut.run_block(context);
    } else if (!member.kernel->Run(context).ok()) {
      return false;
    }
  }

  for (int i = 0; i < member.num_outputs; ++i) {
    const int value = member.first_value + i;
    if (IsPending(value) && !KeepOutput(step, block, value, outputs[i].tensor, places[i]))
      return false;
  }
  return true;
}

bool RowPass::KeepOutput(const Step& step, Block block, int value, Tensor& made,
                         Tensor& place) const {
  if (made.dtype() != values_[value].tensor.dtype()) return false;
  if (Shape shape = ShapeIn(block, value); made.shape() != shape) {
    if (!step.takes_unstretched && !step.cut.only_stretches && step.rule != RowRule::kStretches)
      return false;
    if (!must_be_stretched_[value]) return true;
    made = Broadcast(made, std::move(shape), place).ValueOrThrow();
  }
  if (step.cut.sums && !block.starts_shard) {
    simd::FindLoop(simd::Op::kAdd, made.dtype())(place.mutable_raw(), {{place.raw(), made.raw()}},
                                                 made.size());
    made = Tensor();
  } else if (place.has_value() && made.raw() != place.raw()) {
    std::memcpy(place.mutable_raw(), made.raw(), made.byte_size());
    // Its reshapes then lie in place too.
    made = place;
  }
  return true;
}

bool RowPass::RunInBlocks(const std::vector<bool>& is_needed) try {
  const int64_t count = CountBlocks();
  const bool sums = std::ranges::count(states_, State::kSummed) != 0;
  const int64_t shards = sums ? std::min(count, kMaxShards) : count;
  const int64_t each = (count + shards / 2) / shards;
  AllocateWholes(is_needed, shards);
  std::atomic<bool> fits = true;
  ParallelFor(shards, 1, [&](int64_t begin, int64_t end) {
    std::vector<Token> blocks(values_.size());
    for (int64_t shard = begin; shard < end; ++shard) {
      const int64_t first = units_ * shard / shards;
      const int64_t size = units_ * (shard + 1) / shards - first;
      const int64_t parts = std::min(size, each);
      for (int64_t i = 0; i < parts && fits; ++i) {
        const Block block = {first + size * i / parts, first + size * (i + 1) / parts, shard,
                             i == 0};
        const auto runs = [&](const Step& step) { return RunStep(step, block, blocks); };
        if (!std::ranges::all_of(steps_, runs)) fits = false;
      }
    }
  });
  if (!fits) return false;
  for (size_t value = 0; value < values_.size(); ++value) {
    if (states_[value] != State::kSummed) continue;
    Tensor& sum = wholes_[value];
    sum = simd::Reduce(simd::Op::kAdd, sum, {1, shards, sum.dim(1)})
              .Reshaped(values_[value].tensor.shape());
  }
  for (size_t value = 0; value < values_.size(); ++value) {
    if (states_[value] != State::kOutside) values_[value].tensor = std::move(wholes_[value]);
  }
  return true;
} catch (const Error&) {
  return false;  // The members will say why, each in its own name.
}

Status RowPass::Run(const std::vector<bool>& is_needed) {
  FindLastReads();
  if (Pays(is_needed) && RunInBlocks(is_needed)) return OkStatus();
  wholes_.clear();
  for (const Step& step : steps_) {
    const auto is_spent = [&](int value) {
      return !is_needed[value] && std::ranges::count(step.last_reads, value) != 0;
    };
    SHOAL_RETURN_IF_ERROR(step.member->Run(values_, is_spent));
  }
  return OkStatus();
}

}  // namespace shoal
