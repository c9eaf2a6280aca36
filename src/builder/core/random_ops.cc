#include "shoal/ops.h"

namespace shoal::ops {
namespace {

// The graph seed of an op that has only its own.
constexpr int64_t kDefaultGraphSeed = 87654321;
constexpr int64_t kSeedModulus = (int64_t{1} << 31) - 1;

int64_t Reduced(int64_t seed) { return (seed % kSeedModulus + kSeedModulus) % kSeedModulus; }

Output Draw(std::string_view op, const std::vector<Input>& inputs, std::string_view type_attr,
            const RandomOptions& options, Name name = {}) {
  Attrs attrs = SeedAttrs(inputs[0].output().graph(), options.seed);
  attrs.Set(type_attr, options.dtype);
  return Apply(op, inputs, std::move(attrs), name);
}

Output Normal(std::string_view op, Name name, const Graph& graph, const Input& shape,
              const Input& mean, const Input& stddev, const RandomOptions& options) {
  const Scope named = graph.NameScope(options.name.empty() ? name : options.name);
  const Output dims = Constant(graph, shape, DType::kInvalid, "shape");
  const Output center = Constant(graph, mean, options.dtype, "mean");
  const Output spread = Constant(graph, stddev, options.dtype, "stddev");
  return Add(Draw(op, {dims}, "dtype", options) * spread, center, graph.name_scope());
}

}  // namespace

Attrs SeedAttrs(const Graph& graph, std::optional<int64_t> op_seed) {
  const std::optional<int64_t> graph_seed = graph.seed();
  // Two zeros ask the kernel for a seed of its own choosing.
  if (!graph_seed && !op_seed) return {{"seed", 0}, {"seed2", 0}};
  const int64_t first = Reduced(graph_seed.value_or(kDefaultGraphSeed));
  const int64_t second = Reduced(op_seed.value_or(graph.num_operations()));
  return {{"seed", first}, {"seed2", first == 0 && second == 0 ? kSeedModulus : second}};
}

Output RandomUniform(const Graph& graph, const Input& shape, const Input& min, const Input& max,
                     const RandomOptions& options) {
  const Scope named = graph.NameScope(options.name.empty() ? "random_uniform" : options.name);
  const Output dims = Constant(graph, shape, DType::kInvalid, "shape");
  const Output low = Constant(graph, min, options.dtype, "min");
  const Output high = Constant(graph, max, options.dtype, "max");
  if (IsInteger(options.dtype)) {
    return Draw("RandomUniformInt", {dims, low, high}, "Tout", options, graph.name_scope());
  }
  const Output unit = Draw("RandomUniform", {dims}, "dtype", options);
  return Add(unit * (high - low), low, graph.name_scope());
}

Output RandomNormal(const Graph& graph, const Input& shape, const Input& mean, const Input& stddev,
                    const RandomOptions& options) {
  return Normal("RandomStandardNormal", "random_normal", graph, shape, mean, stddev, options);
}

Output TruncatedNormal(const Graph& graph, const Input& shape, const Input& mean,
                       const Input& stddev, const RandomOptions& options) {
  return Normal("TruncatedNormal", "truncated_normal", graph, shape, mean, stddev, options);
}

}  // namespace shoal::ops
