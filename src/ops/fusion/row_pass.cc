#include "ops/fusion/row_pass.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <numeric>

#include "base/memory_limit.h"
#include "base/parallel_for.h"
#include "kernel/window.h"

namespace shoal {
namespace {

// A few values of this size fit the second cache together.
constexpr int64_t kBlockBytes = 128 << 10;
constexpr int64_t kMinUnits = 8;
// It is not the number of cores, on which no result may depend.
constexpr int64_t kMinBlocks = 8;

int64_t BytesIn(const Shape& shape, DType dtype) {
  return std::min<int64_t>(shape.num_elements(), INT64_MAX / 1024) *
         static_cast<int64_t>(SizeOf(dtype));
}

}  // namespace

bool RowPass::Add(const Member& member, RowRule rule) {
  const std::vector<EdgeType>& types = member.kernel->node().types.outputs;
  const auto is_pending = [&](int value) { return IsPending(value); };
  const bool follows = std::ranges::any_of(member.operands, is_pending);
  // The rules read integers, so none may be pending.
  if (rule == RowRule::kNone || (rule == RowRule::kReshapes && !follows) || types.empty() ||
      (!IsFloating(types[0].dtype) && types[0].dtype != DType::kBool)) {
    return false;
  }
  absl::InlinedVector<Token, 6> operands;
  for (const int value : member.operands) operands.push_back(values_[value]);
  RowCut cut = CutIntoRows(rule, *member.kernel, operands);
  if (cut.shapes.empty()) return false;

  int64_t units = units_;
  int64_t bytes = 0;
  const auto include = [&](const Shape& shape, DType dtype) {
    units = std::gcd(units, shape.dim(0));
    bytes = std::max(bytes, BytesIn(shape, dtype));
  };
  for (const Shape& shape : cut.shapes) include(shape, types[0].dtype);
  for (size_t i = 0; i < operands.size(); ++i) {
    const Tensor& operand = operands[i].tensor;
    if (!cut.cuts[i] && IsPending(member.operands[i])) return false;
    if (cut.cuts[i]) include(operand.shape(), operand.dtype());
  }
  if (!follows && bytes < kBlockBytes) return false;
  bytes = std::max(bytes, largest_bytes_);
  if (units < kMinUnits || bytes / units > 2 * kBlockBytes ||
      std::cmp_greater(bytes, MemoryLimit::OfProcess().bytes)) {
    return false;
  }

  units_ = units;
  largest_bytes_ = bytes;
  for (int i = 0; i < member.num_outputs(); ++i) {
    values_[member.first_value + i].tensor =
        Tensor::Borrow(types[i].dtype, cut.shapes[i], nullptr, nullptr);
    is_pending_[member.first_value + i] = true;
  }
  steps_.push_back({&member, rule, std::move(cut)});
  return true;
}

// What is needed whole costs a copy more, and what is read in the cache saves a trip to memory.
bool RowPass::Pays(const std::vector<bool>& is_needed) const {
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
    for (int i = 0; i < step.member->num_outputs(); ++i) {
      const int value = step.member->first_value + i;
      saved += is_needed[value] ? -bytes(value) / (works ? 2 : 1) : works ? bytes(value) : 0;
    }
  }
  return largest_bytes_ >= 4 * kBlockBytes && saved >= static_cast<double>(largest_bytes_) / 2;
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

bool RowPass::RunBlock(int64_t begin, int64_t end, std::span<Token> blocks,
                       std::span<Tensor> wholes) const {
  absl::InlinedVector<Token, 6> operands;
  for (const auto& [member, rule, cut, last_reads] : steps_) {
    for (size_t i = 0; i < member->operands.size(); ++i) {
      const int value = member->operands[i];
      const Tensor& whole = values_[value].tensor;
      const int64_t rows = cut.cuts[i] ? whole.dim(0) / units_ : 0;
      operands.push_back({IsPending(value) ? blocks[value].tensor
                          : cut.cuts[i]    ? whole.Rows(begin * rows, end * rows)
                                           : whole});
    }
    for (const int value : last_reads) blocks[value].Reset();
    const auto shape_of = [&, &shapes = cut.shapes](int output) {
      Shape shape = shapes[output];
      shape.set_dim(0, shape.dim(0) / units_ * (end - begin));
      return shape;
    };
    const std::span<Token> outputs = blocks.subspan(member->first_value, member->num_outputs());
    if (rule == RowRule::kReshapes) {
      outputs[0].tensor = operands[0].tensor.Reshaped(shape_of(0));
    } else if (rule == RowRule::kStretches) {
      const Tensor& source = operands[member->op() == "Fill" ? 1 : 0].tensor;
      outputs[0].tensor = Broadcast(source, shape_of(0)).ValueOrThrow();
    } else if (KernelContext context(member->kernel->node(), operands, outputs);
               !member->kernel->Run(context).ok()) {
      return false;
    }
    operands.clear();
    for (int i = 0; i < member->num_outputs(); ++i) {
      const Tensor& block = outputs[i].tensor;
      const int value = member->first_value + i;
      if (block.shape() != shape_of(i) || block.dtype() != values_[value].tensor.dtype())
        return false;
      if (Tensor& whole = wholes[value]; whole.has_value()) {
        std::memcpy(whole.mutable_data<char>() + whole.byte_size() / units_ * begin, block.raw(),
                    block.byte_size());
      }
    }
  }
  return true;
}

bool RowPass::RunInBlocks(const std::vector<bool>& is_needed) try {
  std::vector<Tensor> wholes(values_.size());
  for (size_t value = 0; value < values_.size(); ++value) {
    const Tensor& stand_in = values_[value].tensor;
    if (is_pending_[value] && is_needed[value]) {
      wholes[value] = Tensor(stand_in.dtype(), stand_in.shape());
    }
  }
  const int64_t by_cache = kBlockBytes / std::max<int64_t>(1, largest_bytes_ / units_);
  const int64_t size = std::max<int64_t>(1, std::min(by_cache, units_ / kMinBlocks));
  std::atomic<bool> fits = true;
  ParallelFor(units_, size, [&](int64_t begin, int64_t end) {
    std::vector<Token> blocks(values_.size());
    for (; begin < end && fits; begin += size) {
      if (!RunBlock(begin, std::min(begin + size, end), blocks, wholes)) fits = false;
    }
  });
  for (size_t value = 0; value < values_.size() && fits; ++value) {
    if (is_pending_[value]) values_[value].tensor = std::move(wholes[value]);
  }
  return fits;
} catch (const Error&) {
  return false;  // The members will say why, each in its own name.
}

Status RowPass::Run(const std::vector<bool>& is_needed) {
  FindLastReads();
  if (Pays(is_needed) && RunInBlocks(is_needed)) return OkStatus();
  for (const Step& step : steps_) {
    const auto is_spent = [&](int value) {
      return !is_needed[value] && std::ranges::count(step.last_reads, value) != 0;
    };
    SHOAL_RETURN_IF_ERROR(step.member->Run(values_, is_spent));
  }
  return OkStatus();
}

}  // namespace shoal
