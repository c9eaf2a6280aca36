// Unique, UniqueWithCounts and ListDiff.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <string>
#include <vector>

#include "base/random.h"
#include "base/scratch.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/map_elements.h"
#include "kernel/op_registry.h"
#include "ops/array/families.h"
#include "ops/support/distinct_ids.h"
#include "simd/elementwise.h"

namespace shoal {
namespace {

constexpr TypeSet kSearchableTypes = kRealTypes | TypeSet{DType::kBool, DType::kString};

// Numbers distinct values in order of first appearance, in an open-addressed table that is sized
// once.
class Numbering {
 public:
  explicit Numbering(int64_t most)
      : shift_(std::countl_zero(static_cast<uint64_t>(2 * most + 1))),
        slots_(size_t{1} << (64 - shift_), kFree) {
    keys_.reserve(most);
  }

  int64_t size() const { return std::ssize(keys_); }

  // `same(number)` says whether a value with an equal key is the one sought. The number is size()
  // before the call if the value is new.
  template <typename Same>
  int64_t Number(uint64_t key, const Same& same) {
    // A multiplier that the data cannot know, so that no choice of ids makes the probes long.
    static const uint64_t multiplier = RandomId() | 1U;
    const uint64_t mixed = key * multiplier;
    size_t slot = (mixed ^ (mixed >> 32)) * 0x9E3779B97F4A7C15 >> shift_;
    for (; slots_[slot] != kFree; slot = (slot + 1) & (slots_.size() - 1)) {
      if (keys_[slots_[slot]] == key && same(slots_[slot])) return slots_[slot];
    }
    slots_[slot] = static_cast<int32_t>(keys_.size());
    keys_.push_back(key);
    return slots_[slot];
  }

 private:
  static constexpr int32_t kFree = -1;
  int shift_;
  ScratchVector<int32_t> slots_;
  ScratchVector<uint64_t> keys_;
};

// Keys that are equal exactly when the numbers are: the two zeros are one, and no two NaNs.
ScratchVector<uint64_t> KeysOfNumbers(const Tensor& x) {
  ScratchVector<uint64_t> keys(x.size());
  const DType wide = IsFloating(x.dtype()) ? DType::kFloat64 : DType::kInt64;
  if (x.size() == 0) return keys;
  if (SizeOf(x.dtype()) == sizeof(uint64_t)) {
    std::memcpy(keys.data(), x.raw(), x.byte_size());
  } else {
    simd::FindCast(x.dtype(), wide)(keys.data(), {{x.raw()}}, x.size());
  }
  if (wide == DType::kInt64) return keys;
  uint64_t next_nan = 0x7ff8000000000000;
  for (uint64_t& key : keys) {
    const auto value = std::bit_cast<double>(key);
    if (std::isnan(value)) key = next_nan++;
    if (value == 0) key = 0;
  }
  return keys;
}

struct Distinct {
  // For each distinct value, where it first appears.
  IndexList firsts;
  // For each element, the number of its value.
  IndexList numbers;
};

Result<Distinct> FindDistinct(const Tensor& x) {
  if (x.size() > INT32_MAX) return InvalidArgument(x.size(), " elements are too many to search");
  Numbering numbering(x.size());
  Distinct distinct;
  distinct.firsts.reserve(x.size());
  distinct.numbers.resize(x.size());
  const auto record = [&](int64_t i, int64_t number) {
    if (number == std::ssize(distinct.firsts)) distinct.firsts.push_back(i);
    distinct.numbers[i] = number;
  };
  if (x.dtype() == DType::kString) {
    const auto* texts = x.data<TensorString>();
    for (int64_t i = 0; i < x.size(); ++i) {
      const auto same = [&](int64_t number) { return texts[distinct.firsts[number]] == texts[i]; };
      record(i, numbering.Number(std::hash<std::string_view>()(texts[i]), same));
    }
  } else {
    const ScratchVector<uint64_t> keys = KeysOfNumbers(x);
    for (int64_t i = 0; i < x.size(); ++i) {
      record(i, numbering.Number(keys[i], [](int64_t) { return true; }));
    }
  }
  return distinct;
}

void OutputElements(KernelContext& context, const Tensor& x, std::span<const int64_t> positions) {
  Tensor& out = context.Allocate(0, {std::ssize(positions)});
  GatherRows(RowCopier(out, 1), BytesOf(x), positions, MutableBytesOf(out));
}

Status UniqueShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const PartialShape x, InputOfRank(context, 0, 1, "x"));
  for (int i = 0; i < context.num_outputs(); ++i) {
    context.set_output(i, i == 1 ? x : PartialShape{kUnknownDim});
  }
  return OkStatus();
}

Status Unique(KernelContext& context) {
  if (kIndexTypes.Has(context.input(0).dtype()) && context.num_outputs() == 2) {
    auto [values, places] = FindDistinctIds(context.input(0));
    context.SetOutput(0, std::move(values));
    context.SetOutput(1, ConvertElements(std::move(places), OutputType(context, 1)));
    return OkStatus();
  }
  SHOAL_ASSIGN_OR_RETURN(const Distinct distinct, FindDistinct(context.input(0)));
  OutputElements(context, context.input(0), distinct.firsts);
  context.SetOutput(1, IndexVector(OutputType(context, 1), distinct.numbers));
  if (context.num_outputs() == 3) {
    IndexList counts(distinct.firsts.size());
    for (const int64_t number : distinct.numbers) ++counts[number];
    context.SetOutput(2, IndexVector(OutputType(context, 2), counts));
  }
  return OkStatus();
}

Status ListDiffShape(ShapeContext& context) {
  for (int i = 0; i < 2; ++i) {
    SHOAL_RETURN_IF_ERROR(InputOfRank(context, i, 1, i == 0 ? "x" : "y").status());
    context.set_output(i, {kUnknownDim});
  }
  return OkStatus();
}

Status ListDiff(KernelContext& context) {
  const Tensor& x = context.input(0);
  const Tensor& y = context.input(1);
  Tensor both(x.dtype(), {y.size() + x.size()});
  JoinPieces(
      2, [&](int64_t i) -> const Tensor& { return i == 0 ? y : x; }, 1, both);
  SHOAL_ASSIGN_OR_RETURN(const Distinct distinct, FindDistinct(both));
  IndexList kept;
  for (int64_t i = 0; i < x.size(); ++i) {
    if (distinct.firsts[distinct.numbers[y.size() + i]] >= y.size()) kept.push_back(i);
  }
  OutputElements(context, x, kept);
  context.SetOutput(1, IndexVector(OutputType(context, 1), kept));
  return OkStatus();
}

}  // namespace

void DefineUniqueOps(OpRegistry& ops) {
  ops.Define("Unique", "The distinct values in order of appearance, and each element's among them.")
      .In("x", "T")
      .Out("y", "T")
      .Out("idx", "out_idx")
      .TypeAttr("T", kSearchableTypes)
      .TypeAttr("out_idx", kIndexTypes, DType::kInt32)
      .Shape(UniqueShape)
      .Cpu(Unique);
  ops.Define("UniqueWithCounts", "Unique, and how often each value appears.")
      .In("x", "T")
      .Out("y", "T")
      .Out("idx", "out_idx")
      .Out("count", "out_idx")
      .TypeAttr("T", kSearchableTypes)
      .TypeAttr("out_idx", kIndexTypes, DType::kInt32)
      .Shape(UniqueShape)
      .Cpu(Unique);
  ops.Define("ListDiff", "The elements of `x` that are not in `y`, and their positions.")
      .In("x", "T")
      .In("y", "T")
      .Out("out", "T")
      .Out("idx", "out_idx")
      .TypeAttr("T", kSearchableTypes)
      .TypeAttr("out_idx", kIndexTypes, DType::kInt32)
      .Shape(ListDiffShape)
      .Cpu(ListDiff);
}

}  // namespace shoal
