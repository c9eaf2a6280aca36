// Drawing the classes that a sampled loss sets against the true ones.

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/scratch.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/window.h"
#include "ops/nn/families.h"
#include "ops/support/random_stream.h"

namespace shoal {
namespace {

using simd::PhiloxWords;

class Uniform {
 public:
  explicit Uniform(int64_t range) : range_(range) {}

  int64_t Draw(PhiloxWords& words) const {
    // The few lowest values would make some remainders likelier than others.
    const uint64_t uneven = -range_ % range_;
    uint64_t value = 0;
    do {
      value = words.Next();
      value |= uint64_t{words.Next()} << 32;
    } while (value < uneven);
    return static_cast<int64_t>(value % range_);
  }
  double Chance(int64_t /*id*/) const { return 1 / static_cast<double>(range_); }

 private:
  uint64_t range_;
};

class LogUniform {
 public:
  explicit LogUniform(int64_t range)
      : range_(range), log_range_(std::log1p(static_cast<double>(range))) {}

  int64_t Draw(PhiloxWords& words) const {
    const uint32_t high = words.Next();
    const auto rank = static_cast<uint64_t>(std::exp(UnitDouble(high, words.Next()) * log_range_));
    return static_cast<int64_t>((rank - 1) % range_);
  }
  double Chance(int64_t id) const {
    return std::log1p(1 / (static_cast<double>(id) + 1)) / log_range_;
  }

 private:
  uint64_t range_;
  double log_range_;
};

Result<PartialShape> TrueClassesShape(ShapeContext& context) {
  return MergeShapes(context.input(0), {kUnknownDim, context.attrs()["num_true"].AsInt()},
                     "true_classes and [batch, num_true]");
}

Status CandidatesShape(ShapeContext& context) {
  const Attrs& attrs = context.attrs();
  const int64_t num_sampled = attrs["num_sampled"].AsInt();
  SHOAL_ASSIGN_OR_RETURN(const PartialShape classes, TrueClassesShape(context));
  if (attrs["unique"].AsBool() && num_sampled > attrs["range_max"].AsInt()) {
    return InvalidArgument("cannot draw ", num_sampled, " different classes out of ",
                           attrs["range_max"].AsInt());
  }
  context.set_output(0, {num_sampled});
  context.set_output(1, classes);
  context.set_output(2, {num_sampled});
  return OkStatus();
}

template <typename Distribution>
Status DrawCandidates(KernelContext& context, RandomStream& stream) {
  constexpr uint64_t kWordsPerCandidate = 2048;
  const int64_t range = context.attrs()["range_max"].AsInt();
  const bool unique = context.attrs()["unique"].AsBool();
  SHOAL_ASSIGN_OR_RETURN(const IndexList classes,
                         CheckedIndices(context.input(0), range, "true_classes"));
  const Distribution distribution(range);
  const std::span<int64_t> candidates = context.Allocate(0).mutable_values<int64_t>();
  PhiloxWords words = stream.TakeWords(kWordsPerCandidate * candidates.size());
  std::unordered_set<int64_t, std::hash<int64_t>, std::equal_to<>, CountedAllocator<int64_t>> seen;
  size_t tries = 0;
  for (int64_t& candidate : candidates) {
    do {
      candidate = distribution.Draw(words);
      ++tries;
    } while (unique && !seen.insert(candidate).second);
  }
  const auto expected_count = [&](int64_t id) {
    const double chance = distribution.Chance(id);
    const auto draws = static_cast<double>(tries);
    return static_cast<float>(
        tries == candidates.size() ? chance * draws : -std::expm1(draws * std::log1p(-chance)));
  };
  std::transform(classes.begin(), classes.end(), context.Allocate(1).mutable_data<float>(),
                 expected_count);
  std::transform(candidates.begin(), candidates.end(), context.Allocate(2).mutable_data<float>(),
                 expected_count);
  return OkStatus();
}

Status HitsShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(TrueClassesShape(context).status());
  for (int i = 0; i < context.num_outputs(); ++i) context.set_output(i, {kUnknownDim});
  return InputOfRank(context, 1, 1, "sampled_candidates").status();
}

Status FindAccidentalHits(KernelContext& context) {
  using Place = std::pair<const int64_t, int64_t>;
  std::unordered_map<int64_t, int64_t, std::hash<int64_t>, std::equal_to<>, CountedAllocator<Place>>
      places;
  const std::span<const int64_t> candidates = context.input(1).values<int64_t>();
  for (int64_t i = 0; i < std::ssize(candidates); ++i) places[candidates[i]] = i;
  const Tensor& classes = context.input(0);
  IndexList rows;
  IndexList hits;
  for (int64_t i = 0; i < classes.size(); ++i) {
    const auto place = places.find(classes.data<int64_t>()[i]);
    if (place == places.end()) continue;
    rows.push_back(i / classes.dim(1));
    hits.push_back(place->second);
  }
  context.SetOutput(0, IndexVector(DType::kInt32, rows));
  context.SetOutput(1, IndexVector(DType::kInt64, hits));
  context.SetOutput(
      2, Filled(Tensor::Scalar(std::numeric_limits<float>::lowest()), {std::ssize(hits)}));
  return OkStatus();
}

OpBuilder Sampler(OpBuilder op) {
  return Seeded(op)
      .In("true_classes", DType::kInt64)
      .Out("sampled_candidates", DType::kInt64)
      .Out("true_expected_count", DType::kFloat32)
      .Out("sampled_expected_count", DType::kFloat32)
      .CountAttr("num_true")
      .CountAttr("num_sampled")
      .Attr("unique", AttrKind::kBool)
      .CountAttr("range_max")
      .Stateful()
      .Shape(CandidatesShape);
}

}  // namespace

void DefineSamplerOps(OpRegistry& ops) {
  Sampler(ops.Define("UniformCandidateSampler",
                     "Draws classes evenly, and says how often each class is expected."))
      .Cpu<RandomKernel<DrawCandidates<Uniform>>>();
  Sampler(ops.Define("LogUniformCandidateSampler",
                     "Draws classes by Zipf's law, and says how often each class is expected."))
      .Cpu<RandomKernel<DrawCandidates<LogUniform>>>();
  Seeded(
      ops.Define("ComputeAccidentalHits",
                 "The row and the place of each candidate that is true, with the lowest weight."))
      .In("true_classes", DType::kInt64)
      .In("sampled_candidates", DType::kInt64)
      .Out("indices", DType::kInt32)
      .Out("ids", DType::kInt64)
      .Out("weights", DType::kFloat32)
      .CountAttr("num_true", 0)
      .Shape(HitsShape)
      .Cpu(FindAccidentalHits);
}

}  // namespace shoal
