// Random ops whose values depend on their inputs alone, and are the same as TensorFlow's. Each has
// a form that takes a seed, and a second that takes the key and the counter of the generator.

#include <string>

#include "kernel/array_shapes.h"
#include "kernel/op_registry.h"
#include "ops/math/families.h"
#include "ops/math/random_ops.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

// Values of the input `alg`.
constexpr int32_t kPhiloxAlgorithm = 1;
constexpr int32_t kAnyAlgorithm = 3;

// The lower half of the counter starts at 0.
struct KeyAndCounter {
  uint64_t key;
  uint64_t counter_high;
};

// A block under a fixed key spreads the seed's bits, so that close seeds give unrelated streams.
KeyAndCounter Scrambled(const Tensor& seed) {
  constexpr uint64_t kKey = 0x02461e293ec8f720;
  const simd::Philox::Block words = simd::Philox(kKey, IndexAt(seed, 0), IndexAt(seed, 1)).Peek();
  return {uint64_t{words[1]} << 32 | words[0], uint64_t{words[3]} << 32 | words[2]};
}

Status CheckVectorInput(ShapeContext& context, int index, int64_t size, std::string_view what) {
  if (context.input(index).CouldBe({size})) return OkStatus();
  return InvalidArgument(what, " must have shape [", size, "], not ", context.input(index));
}

Status KeyCounterShape(ShapeContext& context) {
  context.set_output(0, {1});
  context.set_output(1, {2});
  if (context.num_outputs() == 3) context.set_output(2, {});
  return CheckVectorInput(context, 0, 2, "seed");
}

Status GetKeyCounter(KernelContext& context) {
  const KeyAndCounter start = Scrambled(context.input(0));
  context.SetOutput(0, Tensor::Vector<uint64_t>({start.key}));
  context.SetOutput(1, Tensor::Vector<uint64_t>({0, start.counter_high}));
  if (context.num_outputs() == 3) context.SetOutput(2, Tensor::Scalar(kPhiloxAlgorithm));
  return OkStatus();
}

Status GetAlgorithm(KernelContext& context) {
  context.SetOutput(0, Tensor::Scalar(kPhiloxAlgorithm));
  return OkStatus();
}

template <bool kHasKey, bool kHasBounds>
Status StatelessShape(ShapeContext& context) {
  if (kHasKey) {
    SHOAL_RETURN_IF_ERROR(CheckVectorInput(context, 1, 1, "key"));
    SHOAL_ASSIGN_OR_RETURN(const PartialShape counter, InputOfRank(context, 2, 1, "counter"));
    if (counter.dim(0) == 0 || counter.dim(0) == 1) {
      return InvalidArgument("counter must have at least 2 elements, but has shape ", counter);
    }
    SHOAL_ASSIGN_OR_RETURN(const std::optional<int64_t> algorithm, KnownIndex(context, 3, "alg"));
    if (algorithm && algorithm != kPhiloxAlgorithm && algorithm != kAnyAlgorithm) {
      return Unimplemented("Shoal's only generator is Philox, but alg is ", *algorithm);
    }
  } else {
    SHOAL_RETURN_IF_ERROR(CheckVectorInput(context, 1, 2, "seed"));
  }
  return ShapeOfDraw(context, kHasBounds);
}

simd::Philox StreamOf(const KernelContext& context) {
  if (context.input(1).dtype() == DType::kUInt64) {
    const auto* counter = context.input(2).data<uint64_t>();
    return {context.input(1).scalar<uint64_t>(), counter[0], counter[1]};
  }
  const KeyAndCounter start = Scrambled(context.input(1));
  return {start.key, 0, start.counter_high};
}

template <Distribution kDistribution>
Status StatelessFloats(KernelContext& context) {
  DrawFloats(context, StreamOf(context), kDistribution);
  return OkStatus();
}

Status StatelessIntegers(KernelContext& context) {
  return DrawIntegers(context, StreamOf(context));
}

Status StatelessBits(KernelContext& context) {
  DrawBits(context, StreamOf(context));
  return OkStatus();
}

// Defines both forms. Without a default type, the values lie between two bounds.
void DefineStateless(OpRegistry& ops, const std::string& name, std::string_view doc,
                     KernelFunction kernel, TypeSet types, DType default_type = DType::kInvalid) {
  const bool has_bounds = default_type == DType::kInvalid;
  OpBuilder seeded =
      ops.Define(name, doc)
          .In("shape", "T")
          .In("seed", "Tseed")
          .TypeAttr("T", kIndexTypes, has_bounds ? DType::kInvalid : DType::kInt32)
          .TypeAttr("Tseed", kIndexTypes, DType::kInt64)
          .Shape(has_bounds ? StatelessShape<false, true> : StatelessShape<false, false>);
  OpBuilder keyed =
      ops.Define(name + "V2", doc)
          .In("shape", "Tshape")
          .In("key", DType::kUInt64)
          .In("counter", DType::kUInt64)
          .In("alg", DType::kInt32)
          .TypeAttr("Tshape", kIndexTypes, DType::kInt32)
          .Shape(has_bounds ? StatelessShape<true, true> : StatelessShape<true, false>);
  for (OpBuilder* op : {&seeded, &keyed}) {
    if (has_bounds) op->In("minval", "dtype").In("maxval", "dtype");
    op->Out("output", "dtype").TypeAttr("dtype", types, default_type).Cost(DrawCost).Cpu(kernel);
  }
}

OpBuilder DefineKeyCounter(OpRegistry& ops, const char* name, std::string_view doc) {
  return ops.Define(name, doc)
      .In("seed", "Tseed")
      .Out("key", DType::kUInt64)
      .Out("counter", DType::kUInt64)
      .TypeAttr("Tseed", kIndexTypes, DType::kInt64)
      .Shape(KeyCounterShape)
      .Cpu(GetKeyCounter);
}

}  // namespace

void DefineStatelessRandomOps(OpRegistry& ops) {
  DefineStateless(ops, "StatelessRandomUniform", "Repeatable uniform values in [0, 1).",
                  StatelessFloats<Distribution::kUniform>, kFloatTypes, DType::kFloat32);
  DefineStateless(ops, "StatelessRandomNormal", "Repeatable standard normal values.",
                  StatelessFloats<Distribution::kNormal>, kFloatTypes, DType::kFloat32);
  DefineStateless(ops, "StatelessTruncatedNormal", "Repeatable standard normal values in (-2, 2).",
                  StatelessFloats<Distribution::kTruncatedNormal>, kFloatTypes, DType::kFloat32);
  DefineStateless(ops, "StatelessRandomUniformInt", "Repeatable integers in [minval, maxval).",
                  StatelessIntegers, kDrawnIntegerTypes);
  DefineStateless(ops, "StatelessRandomUniformFullInt", "Repeatable integers of any value.",
                  StatelessBits, kDrawnIntegerTypes, DType::kUInt64);
  DefineKeyCounter(ops, "StatelessRandomGetKeyCounter", "The generator's state for a seed.");
  DefineKeyCounter(ops, "StatelessRandomGetKeyCounterAlg",
                   "The generator's state for a seed, and the generator's number.")
      .Out("alg", DType::kInt32);
  ops.Define("StatelessRandomGetAlg", "The number of the generator, which is Philox.")
      .Out("alg", DType::kInt32)
      .Shape(ScalarOutputs)
      .Cpu(GetAlgorithm);
}

}  // namespace shoal
