#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "shoal/graph.h"

namespace shoal {

// What an initializer is asked for: a whole variable, or one part of it.
struct InitialValueSpec {
  Graph graph;
  DType dtype = DType::kFloat32;
  Shape shape;
  // The whole variable's shape, and where this part starts in it.
  Shape full_shape;
  std::vector<int64_t> offset;
};

// Builds a variable's first value.
using Initializer = std::function<Output(const InitialValueSpec&)>;

namespace initializers {

using Seed = std::optional<int64_t>;

Initializer Zeros();
Initializer Ones();
// `value` is a scalar, or has as many elements as the whole variable.
Initializer Constant(Input value);
Initializer RandomUniform(double min, double max, Seed seed = {});
Initializer RandomNormal(double mean, double stddev, Seed seed = {});
Initializer TruncatedNormal(double mean, double stddev, Seed seed = {});

enum class Fan : uint8_t { kIn, kOut, kAverage };
enum class Distribution : uint8_t { kTruncatedNormal, kNormal, kUniform };

// Values of variance `scale / fan`.
Initializer VarianceScaling(double scale, Fan fan, Distribution distribution, Seed seed = {});
Initializer GlorotUniform(Seed seed = {});

}  // namespace initializers
}  // namespace shoal
