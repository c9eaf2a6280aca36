#include "shoal/initializers.h"

#include <algorithm>
#include <cmath>

#include "builder/core/state.h"
#include "shoal/ops.h"

namespace shoal::initializers {
namespace {

// The standard deviation of a unit normal distribution that is cut off at -2 and 2.
constexpr double kTruncatedStddev = 0.87962566103423978;

// The last axis is the output's, the one before it the input's, and any others are a kernel's.
double FanOf(const Shape& shape, Fan fan) {
  const int rank = shape.rank();
  if (rank < 2) return static_cast<double>(shape.num_elements());
  const auto kernel = static_cast<double>(shape.Product(0, rank - 2));
  const double in = kernel * static_cast<double>(shape.dim(rank - 2));
  const double out = kernel * static_cast<double>(shape.dim(rank - 1));
  if (fan == Fan::kAverage) return (in + out) / 2;
  return fan == Fan::kIn ? in : out;
}

}  // namespace

Initializer Zeros() {
  return
      [](const InitialValueSpec& spec) { return ops::Zeros(spec.graph, spec.shape, spec.dtype); };
}

Initializer Ones() {
  return [](const InitialValueSpec& spec) { return ops::Ones(spec.graph, spec.shape, spec.dtype); };
}

Initializer Constant(Input value) {
  return [value = std::move(value)](const InitialValueSpec& spec) {
    const Output given = ops::Constant(spec.graph, value, spec.dtype);
    if (given.shape().rank() == 0) return ops::Fill(spec.shape, given);
    const Output whole = ops::Reshape(given, spec.full_shape);
    return spec.shape == spec.full_shape ? whole : ops::Slice(whole, spec.offset, spec.shape);
  };
}

Initializer RandomUniform(double min, double max, Seed seed) {
  return [=](const InitialValueSpec& spec) {
    const ops::RandomOptions options = {spec.dtype, seed};
    if (!IsInteger(spec.dtype))
      return ops::RandomUniform(spec.graph, spec.shape, min, max, options);
    return ops::RandomUniform(spec.graph, spec.shape, std::llround(min), std::llround(max),
                              options);
  };
}

Initializer RandomNormal(double mean, double stddev, Seed seed) {
  return [=](const InitialValueSpec& spec) {
    return ops::RandomNormal(spec.graph, spec.shape, mean, stddev, {spec.dtype, seed});
  };
}

Initializer TruncatedNormal(double mean, double stddev, Seed seed) {
  return [=](const InitialValueSpec& spec) {
    return ops::TruncatedNormal(spec.graph, spec.shape, mean, stddev, {spec.dtype, seed});
  };
}

Initializer VarianceScaling(double scale, Fan fan, Distribution distribution, Seed seed) {
  if (!(scale > 0)) builder::Refuse("scale must be positive, not ", scale);
  return [=](const InitialValueSpec& spec) {
    const double variance = scale / std::max(1.0, FanOf(spec.full_shape, fan));
    if (distribution == Distribution::kUniform) {
      const double limit = std::sqrt(3 * variance);
      return RandomUniform(-limit, limit, seed)(spec);
    }
    if (distribution == Distribution::kNormal)
      return RandomNormal(0, std::sqrt(variance), seed)(spec);
    return TruncatedNormal(0, std::sqrt(variance) / kTruncatedStddev, seed)(spec);
  };
}

Initializer GlorotUniform(Seed seed) {
  return VarianceScaling(1, Fan::kAverage, Distribution::kUniform, seed);
}

}  // namespace shoal::initializers
