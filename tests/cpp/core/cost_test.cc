// Which runs are slow, and so leave the thread that reads the links for the compute pool.

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "kernel/bound_kernel.h"
#include "kernel/window.h"
#include "ops/builtin_ops.h"

namespace shoal {
namespace {

bool RunIsSlow(const std::string& name, Attrs attrs, const std::vector<Tensor>& inputs) {
  const OpDefinition& op = *BuiltinOps().Find(name);
  Signature types = ResolveSignature(op, attrs).ValueOrThrow();
  std::vector<Token> in;
  in.reserve(inputs.size());
  for (const Tensor& input : inputs) in.push_back({input});
  std::vector<Token> out(types.outputs.size());
  const auto kernel =
      BoundKernel::Create(op, {name, std::move(attrs), std::move(types)}).ValueOrThrow();
  return kernel->CostOf(KernelContext(kernel->node(), in, out)) > kSlowCost;
}

Tensor StringsOfSize(size_t size, Shape shape = {}) {
  return Filled(Tensor::Scalar(std::string(size, 'x')), std::move(shape));
}

const Attrs kOnStrings = {{"T", DType::kString}};

TEST(Cost, AFewLongStringsAreSlow) {
  const Tensor few = StringsOfSize(1 << 20, {4});
  const Tensor tiny = StringsOfSize(20, {4});
  for (const char* op : {"Add", "Equal"}) {
    EXPECT_TRUE(RunIsSlow(op, kOnStrings, {few, tiny})) << op;
    EXPECT_FALSE(RunIsSlow(op, kOnStrings, {tiny, tiny})) << op;
  }
  EXPECT_TRUE(RunIsSlow("Unique", kOnStrings, {few}));
  EXPECT_TRUE(RunIsSlow("StringJoin", {{"N", 2}}, {few, tiny}));
  EXPECT_FALSE(RunIsSlow("StringJoin", {{"N", 2}}, {tiny, tiny}));
  EXPECT_FALSE(RunIsSlow("Shape", kOnStrings, {few})) << "it does not read them";
}

TEST(Cost, APatternWeighsMoreThanACopy) {
  const Tensor text = StringsOfSize(20'000);
  EXPECT_FALSE(RunIsSlow("Add", kOnStrings, {text, text}));
  EXPECT_TRUE(RunIsSlow("StaticRegexFullMatch", {{"pattern", "(x+y?)*"}}, {text}));
  EXPECT_FALSE(RunIsSlow("StaticRegexFullMatch", {{"pattern", "(x+y?)*"}}, {StringsOfSize(50)}));
}

TEST(Cost, StringsThatAreMadeCountToo) {
  const Tensor hundred = Tensor::Vector({100});
  EXPECT_TRUE(RunIsSlow("Fill", kOnStrings, {hundred, StringsOfSize(50'000)}));
  EXPECT_FALSE(RunIsSlow("Fill", kOnStrings, {hundred, StringsOfSize(50)}));
  EXPECT_TRUE(RunIsSlow("Add", kOnStrings, {StringsOfSize(1, {500, 1}), StringsOfSize(1, {500})}));
  const Tensor numbers = Tensor::Zeros(DType::kInt32, {10});
  EXPECT_TRUE(RunIsSlow("AsString", {{"T", DType::kInt32}, {"width", 100'000}}, {numbers}));
  EXPECT_FALSE(RunIsSlow("AsString", {{"T", DType::kInt32}}, {numbers}));
}

TEST(Cost, HashesAndCrossesAreSlowOnlyInBulk) {
  const Attrs buckets = {{"num_buckets", 10}};
  EXPECT_FALSE(RunIsSlow("StringToHashBucketFast", buckets, {StringsOfSize(8, {1024})}));
  EXPECT_TRUE(RunIsSlow("StringToHashBucketFast", buckets, {StringsOfSize(8, {100'000})}));
  EXPECT_TRUE(RunIsSlow("StringToHashBucketFast", buckets, {StringsOfSize(1 << 20)}));
  const Attrs dense = {{"N", 0},
                       {"sparse_types", std::vector<DType>()},
                       {"dense_types", std::vector{DType::kString, DType::kString}}};
  const auto crossing = [&](const Tensor& feature) {
    return RunIsSlow("SparseCrossV2", dense, {feature, feature, StringsOfSize(1)});
  };
  EXPECT_FALSE(crossing(StringsOfSize(8, {512, 1})));
  EXPECT_TRUE(crossing(StringsOfSize(8, {1, 512}))) << "it makes 512 times as many";
}

TEST(Cost, StringsOutOfSightAreTakenToBeLong) {
  const std::vector<Tensor> inputs = {Tensor(DType::kResource, {}), Tensor::Vector({0})};
  const auto of = [](DType dtype) { return Attrs{{"dtype", dtype}, {"Tindices", DType::kInt32}}; };
  EXPECT_TRUE(RunIsSlow("ResourceGather", of(DType::kString), inputs));
  EXPECT_FALSE(RunIsSlow("ResourceGather", of(DType::kFloat32), inputs));
}

}  // namespace
}  // namespace shoal
