// Random ops. Given the same seeds, they draw the same values as TensorFlow's.

#include "ops/math/random_ops.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>
#include <vector>

#include "base/parallel_for.h"
#include "base/scratch.h"
#include "kernel/map_elements.h"
#include "kernel/op_registry.h"
#include "ops/math/families.h"
#include "ops/support/random_stream.h"
#include "simd/op_traits.h"
#include "simd/philox.h"
#include "tensor/elements.h"
#include "tensor/visit.h"

namespace shoal {
namespace {

using simd::Philox;

// Values come in groups, each of which one block would fill.
template <typename T>
constexpr int kGroupSize = sizeof(T) == 8 ? 2 : 4;
template <typename T>
using Group = std::array<T, kGroupSize<T>>;

// Fills `out` with make_group(the stream from the group's start), on all cores.
template <typename T, typename MakeGroup>
void FillGroups(Philox start, Tensor& out, uint64_t blocks_per_group, const MakeGroup& make_group) {
  T* values = out.mutable_data<T>();
  ParallelFor(out.size(), 8192, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i += kGroupSize<T>) {
      const Group<T> group = make_group(start.Skip(i / kGroupSize<T> * blocks_per_group));
      if (i + kGroupSize<T> <= end) {
        std::copy_n(group.begin(), kGroupSize<T>, values + i);
      } else {
        std::copy_n(group.begin(), end - i, values + i);
      }
    }
  });
}

// Floats have `mantissa_bits` of randomness, so that a narrower type can hold them exactly.
template <typename T>
Group<T> UniformGroup(Philox stream, int mantissa_bits = 23) {
  const Philox::Block words = stream.Peek();
  if constexpr (std::is_same_v<T, double>) {
    return {UnitDouble(words[0], words[1]), UnitDouble(words[2], words[3])};
  } else {
    Group<T> group;
    for (size_t i = 0; i < group.size(); ++i) {
      group[i] = std::bit_cast<float>(0x3f800000 | (words[i] << (32 - mantissa_bits) >> 9)) - 1;
    }
    return group;
  }
}

// The Box-Muller transform.
template <typename T>
Group<T> NormalGroup(Philox stream) {
  Group<T> group = UniformGroup<T>(stream);
  for (size_t i = 0; i < group.size(); i += 2) {
    const T radius = std::sqrt(-2 * std::log(std::max(group[i], static_cast<T>(1e-7))));
    const auto angle = static_cast<T>(2 * std::numbers::pi * group[i + 1]);
    group[i] = radius * std::sin(angle);
    group[i + 1] = radius * std::cos(angle);
  }
  return group;
}

template <typename T>
Group<T> TruncatedGroup(Philox stream) {
  Group<T> group;
  for (size_t filled = 0; filled < group.size(); stream = stream.Skip(1)) {
    for (const T value : NormalGroup<T>(stream)) {
      if (std::abs(value) < 2 && filled < group.size()) group[filled++] = value;
    }
  }
  return group;
}

// Each run takes a stretch that is long enough for any distribution.
Philox TakeFor(const KernelContext& context, RandomStream& stream) {
  constexpr uint64_t kBlocksPerValue = 256;
  return stream.TakeBlocks(kBlocksPerValue * context.output_shape().num_elements());
}

template <Distribution kDistribution>
Status NextFloats(KernelContext& context, RandomStream& stream) {
  DrawFloats(context, TakeFor(context, stream), kDistribution);
  return OkStatus();
}

Status NextIntegers(KernelContext& context, RandomStream& stream) {
  return DrawIntegers(context, TakeFor(context, stream));
}

Status DrawnShape(ShapeContext& context) { return ShapeOfDraw(context, context.num_inputs() > 1); }

Status Shuffle(KernelContext& context, RandomStream& stream) {
  const Tensor& x = context.input(0);
  if (x.size() <= 1 || x.dim(0) == 1) {
    context.SetOutput(0, context.TakeInput(0));
    return OkStatus();
  }
  const int64_t rows = x.dim(0);
  IndexList order(rows);
  std::iota(order.begin(), order.end(), 0);
  simd::PhiloxWords words = stream.TakeWords(rows - 1);
  for (int64_t i = 0; i < rows - 1; ++i) std::swap(order[i], order[i + words.Next() % (rows - i)]);
  Tensor& out = context.Allocate();
  const int64_t width = x.size() / rows;
  ParallelFor(rows, 1 + 16384 / (width + 16), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) CopyElements(x, order[i] * width, out, i * width, width);
  });
  return OkStatus();
}

OpBuilder DefineSeeded(OpRegistry& ops, const char* name, std::string_view doc) {
  return Seeded(ops.Define(name, doc)).Stateful();
}

template <Distribution kDistribution>
void DefineDistribution(OpRegistry& ops, const char* name, std::string_view doc) {
  DefineSeeded(ops, name, doc)
      .In("shape", "T")
      .Out("output", "dtype")
      .TypeAttr("dtype", kFloatTypes)
      .TypeAttr("T", kIndexTypes)
      .Shape(DrawnShape)
      .Cost(DrawCost)
      .template Cpu<RandomKernel<NextFloats<kDistribution>>>();
}

}  // namespace

void DrawFloats(KernelContext& context, Philox start, Distribution distribution) {
  const DType dtype = context.node().types.outputs[0].dtype;
  Tensor out(simd::WideTypeOf(dtype), context.output_shape());
  VisitType<TypeSet{DType::kFloat32, DType::kFloat64}>(out.dtype(), [&]<typename T>() {
    if (distribution == Distribution::kUniform) {
      const int bits = dtype == DType::kFloat16 ? 10 : dtype == DType::kBFloat16 ? 7 : 23;
      FillGroups<T>(start, out, 1, [bits](Philox from) { return UniformGroup<T>(from, bits); });
    } else if (distribution == Distribution::kNormal) {
      FillGroups<T>(start, out, 1, NormalGroup<T>);
    } else {
      FillGroups<T>(start, out, 64 * kGroupSize<T>, TruncatedGroup<T>);
    }
  });
  context.SetOutput(0, ConvertElements(std::move(out), dtype));
}

Status DrawIntegers(KernelContext& context, Philox start) {
  Tensor& out = context.Allocate();
  return VisitType<kDrawnIntegerTypes, Status>(out.dtype(), [&]<typename T>() {
    const T low = context.input(context.num_inputs() - 2).scalar<T>();
    const T high = context.input(context.num_inputs() - 1).scalar<T>();
    if (low >= high && out.size() > 0) {
      return InvalidArgument("minval ", low, " must be less than maxval ", high);
    }
    using Bits = std::make_unsigned_t<T>;
    const Bits range = static_cast<Bits>(high) - static_cast<Bits>(low);
    FillGroups<Bits>(start, out, 1, [&](Philox from) {
      auto group = std::bit_cast<Group<Bits>>(from.Peek());
      for (Bits& value : group) value = static_cast<Bits>(low) + value % range;
      return group;
    });
    return OkStatus();
  });
}

void DrawBits(KernelContext& context, Philox start) {
  Tensor& out = context.Allocate();
  VisitType<kDrawnIntegerTypes>(out.dtype(), [&]<typename T>() {
    FillGroups<T>(start, out, 1, [](Philox from) { return std::bit_cast<Group<T>>(from.Peek()); });
  });
}

Status ShapeOfDraw(ShapeContext& context, bool has_bounds) {
  if (has_bounds) {
    SHOAL_RETURN_IF_ERROR(InputOfRank(context, context.num_inputs() - 2, 0, "minval").status());
    SHOAL_RETURN_IF_ERROR(InputOfRank(context, context.num_inputs() - 1, 0, "maxval").status());
  }
  SHOAL_ASSIGN_OR_RETURN(const PartialShape shape, context.ValueAsShape(0));
  context.set_output(0, shape);
  return OkStatus();
}

int64_t DrawCost(const KernelContext& context) {
  double cost = 16;
  for (int64_t i = 0; i < context.input(0).size(); ++i) {
    cost = std::clamp(cost * static_cast<double>(IndexAt(context.input(0), i)), 0.0, 1e15);
  }
  return static_cast<int64_t>(cost);
}

void DefineRandomOps(OpRegistry& ops) {
  DefineDistribution<Distribution::kUniform>(ops, "RandomUniform", "Uniform values in [0, 1).");
  DefineDistribution<Distribution::kNormal>(ops, "RandomStandardNormal",
                                            "Normal values of mean 0 and deviation 1.");
  DefineDistribution<Distribution::kTruncatedNormal>(
      ops, "TruncatedNormal", "Standard normal values, drawn again until within (-2, 2).");
  DefineSeeded(ops, "RandomUniformInt", "Uniform integers in [minval, maxval).")
      .In("shape", "T")
      .In("minval", "Tout")
      .In("maxval", "Tout")
      .Out("output", "Tout")
      .TypeAttr("Tout", kIndexTypes)
      .TypeAttr("T", kIndexTypes)
      .Shape(DrawnShape)
      .Cost(DrawCost)
      .Cpu<RandomKernel<NextIntegers>>();
  DefineSeeded(ops, "RandomShuffle", "The rows of a tensor in random order.")
      .In("value", "T")
      .Out("output", "T")
      .TypeAttr("T")
      .Shape(SameAsInput)
      .Cpu<RandomKernel<Shuffle>>();
}

}  // namespace shoal
