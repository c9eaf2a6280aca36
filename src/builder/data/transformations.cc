// The transformations that take no function of the caller's.

#include <algorithm>

#include "builder/data/elements.h"
#include "shoal/ops.h"

namespace shoal::pipeline {
namespace {

// The shape that `padded` asks for, as far as it is known. It must suit the component.
PartialShape PaddedShape(const Output& padded, const ComponentSpec& part) {
  PartialShape shape = ConstantValueAsShape(padded);
  bool fits = !shape.has_rank() || !part.shape.has_rank() || shape.rank() == part.shape.rank();
  for (int axis = 0; fits && axis < shape.rank(); ++axis) {
    fits = shape.dim(axis) == kUnknownDim || shape.dim(axis) >= part.shape.dim(axis);
  }
  if (!fits) builder::Refuse("a component of shape ", part.shape, " cannot be padded to ", shape);
  return shape;
}

Input OwnShape(const ComponentSpec& part) {
  if (!part.shape.has_rank()) {
    builder::Refuse("a component has an unknown rank, so the padded shapes must be given");
  }
  return std::vector<int64_t>(part.shape.dims().begin(), part.shape.dims().end());
}

}  // namespace

Dataset Transform(const Dataset& input, std::string_view op, std::vector<Input> operands,
                  ElementSpec spec, Attrs attrs) {
  operands.insert(operands.begin(), input.handle());
  const Output handle = ops::Apply(op, operands, WithSpec(spec, std::move(attrs)));
  return {handle, std::move(spec)};
}

std::pair<Output, Output> ShuffleSeeds(const Graph& graph, const std::optional<Input>& seed) {
  constexpr int64_t kModulus = (int64_t{1} << 31) - 1;
  const bool is_tensor = seed && seed->output();
  std::optional<int64_t> number;
  if (seed) number = is_tensor ? 0 : seed->ValueAs(DType::kInt64).data<int64_t>()[0];
  const Attrs seeds = ops::SeedAttrs(graph, number);
  const Output first = ops::Constant(graph, seeds["seed"].AsInt(), DType::kInt64, "seed");
  const Output second = ops::Constant(graph, seeds["seed2"].AsInt(), DType::kInt64, "seed2");
  if (!is_tensor) return {first, second};
  const Output given = ops::Cast(seed->output(), DType::kInt64) % kModulus;
  return {first, ops::Select(ops::Equal(given, 0), second, given)};
}

Dataset Dataset::Shuffle(const Input& buffer_size, const ShuffleOptions& options) const {
  const auto [seed, seed2] = ShuffleSeeds(graph(), options.seed);
  return Transform(*this, "ShuffleDataset", {buffer_size, seed, seed2}, spec_,
                   {{"reshuffle_each_iteration", options.reshuffle_each_iteration}});
}

Dataset Dataset::Repeat(const Input& count) const {
  return Transform(*this, "RepeatDataset", {count}, spec_);
}

Dataset Dataset::Take(const Input& count) const {
  return Transform(*this, "TakeDataset", {count}, spec_);
}

Dataset Dataset::Skip(const Input& count) const {
  return Transform(*this, "SkipDataset", {count}, spec_);
}

Dataset Dataset::Shard(const Input& num_shards, const Input& index) const {
  return Transform(*this, "ShardDataset", {num_shards, index}, spec_);
}

Dataset Dataset::Concatenate(const Dataset& next) const {
  if (!HaveSameKinds(spec_, next.spec_)) {
    builder::RefuseType("elements of ", DescribeSpec(spec_), " cannot be followed by elements of ",
                        DescribeSpec(next.spec_));
  }
  return Transform(*this, "ConcatenateDataset", {next.handle_}, Relaxed(spec_, next.spec_));
}

Dataset Dataset::Cache(const Input& path) const {
  return Transform(*this, "CacheDataset", {path}, spec_);
}

Dataset Dataset::Prefetch(const Input& buffer_size) const {
  return Transform(*this, "PrefetchDataset", {buffer_size}, spec_);
}

Dataset Dataset::IgnoreErrors(bool log_warning) const {
  return Transform(*this, "IgnoreErrorsDataset", {}, spec_, {{"log_warning", log_warning}});
}

Dataset Dataset::Batch(const Input& size, const Input& drop_remainder) const {
  return Transform(*this, "BatchDatasetV2", {size, drop_remainder},
                   Batched(spec_, size, drop_remainder));
}

Dataset Dataset::PaddedBatch(const Input& size, std::vector<Input> shapes,
                             std::vector<Input> values, const Input& drop_remainder) const {
  if (std::ranges::any_of(spec_, &ComponentSpec::is_sparse)) {
    builder::RefuseType("a sparse component cannot be padded; a plain batch takes any sizes");
  }
  if (shapes.empty()) std::ranges::transform(spec_, std::back_inserter(shapes), OwnShape);
  if (values.empty()) {
    for (const ComponentSpec& part : spec_) values.emplace_back(Tensor::Zeros(part.dtype, {}));
  }
  if (shapes.size() != spec_.size() || values.size() != spec_.size()) {
    builder::Refuse("elements of ", spec_.size(), " components cannot be padded with ",
                    shapes.size(), " shapes and ", values.size(), " values");
  }
  ElementSpec padded = spec_;
  for (size_t i = 0; i < padded.size(); ++i) {
    shapes[i] = ops::Constant(graph(), shapes[i], DType::kInt64, "padded_shape");
    values[i] = ops::Constant(graph(), values[i], spec_[i].dtype, "padding_value");
    if (const PartialShape shape = values[i].output().shape(); !shape.CouldBe({})) {
      builder::Refuse("a padding value must be a scalar, but has shape ", shape);
    }
    padded[i].shape = PaddedShape(shapes[i].output(), spec_[i]);
  }
  std::vector<Input> inputs = {handle_, size};
  inputs.insert(inputs.end(), shapes.begin(), shapes.end());
  inputs.insert(inputs.end(), values.begin(), values.end());
  inputs.push_back(drop_remainder);
  const ElementSpec spec = Batched(std::move(padded), size, drop_remainder);
  Attrs attrs = WithSpec(spec, {{"N", spec.size()}});
  attrs.Erase("output_types");
  return {ops::Apply("PaddedBatchDatasetV2", inputs, std::move(attrs)), spec};
}

Dataset Dataset::Unbatch() const {
  ElementSpec spec = spec_;
  for (ComponentSpec& part : spec) {
    if (part.shape.rank() == 0) builder::Refuse("a scalar component has no rows to unbatch");
    part.shape.Erase(0);
  }
  const auto by_rows = [](const Element& batch) {
    const std::vector<Output> tensors = EncodeRows(batch);
    return Element(tensors.begin(), tensors.end());
  };
  const bool has_sparse = std::ranges::any_of(spec_, &ComponentSpec::is_sparse);
  return Transform(has_sparse ? Map(by_rows) : *this, "UnbatchDataset", {}, std::move(spec));
}

Output Dataset::Cardinality() const { return ops::Apply("DatasetCardinality", {handle_}); }

Element Dataset::SingleElement() const {
  return Decode(ops::AddOp("DatasetToSingleElement", {handle_}, WithSpec(spec_)).outputs(), spec_);
}

}  // namespace shoal::pipeline
