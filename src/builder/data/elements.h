#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "builder/flow/function_region.h"
#include "shoal/dataset.h"

// How the dataset ops see an element: as a list of tensors, in which a sparse component is one
// variant.
namespace shoal::pipeline {

ElementSpec SpecOf(const Element& element);
// "(int64[2], sparse string[?])".
std::string DescribeSpec(const ElementSpec& spec);
// Whether the two have the same types, and are sparse in the same places.
bool HaveSameKinds(const ElementSpec& a, const ElementSpec& b);
// Only what two specs of the same kinds agree on.
ElementSpec Relaxed(ElementSpec a, const ElementSpec& b);
// The spec of a batch of such elements, which has a known size if both operands are constants.
ElementSpec Batched(ElementSpec spec, const Input& size, const Input& drop_remainder);

// `attrs`, with the `output_types` and `output_shapes` of such elements.
Attrs WithSpec(const ElementSpec& spec, Attrs attrs = {});
std::vector<Output> Encode(const Element& element);
// The same, but that each sparse component becomes a variant for each of its rows.
std::vector<Output> EncodeRows(const Element& element);
Element Decode(const std::vector<Output>& tensors, const ElementSpec& spec);

// Traces a function whose arguments are such an element, and whose results are plain tensors.
builder::TracedFunction TraceOnElement(
    const Graph& graph, std::string_view name, const ElementSpec& spec,
    const std::function<std::vector<Output>(const Element&)>& build);

// Adds the op that makes a dataset of `spec` from `input`, followed by `operands`.
Dataset Transform(const Dataset& input, std::string_view op, std::vector<Input> operands,
                  ElementSpec spec, Attrs attrs = {});
// The operands `seed` and `seed2` of an op that shuffles.
std::pair<Output, Output> ShuffleSeeds(const Graph& graph, const std::optional<Input>& seed);

// TensorFlow's older parallel interleaving, which reads ahead in each of its datasets.
struct ReadAheadOptions {
  Input block_length = 1;
  bool deterministic = true;
  // By default, twice `block_length` and twice the cycle's length.
  std::optional<Input> buffer_output_elements;
  std::optional<Input> prefetch_input_elements;
};
Dataset InterleaveReadingAhead(const Dataset& input, const Dataset::Expansion& function,
                               const Input& cycle_length, const ReadAheadOptions& options = {});

// Unlike Map and then Batch, it fails a whole batch for one bad element.
Dataset MapAndBatch(const Dataset& input, const Dataset::Mapping& function, const Input& batch_size,
                    const Input& num_parallel_calls, const Input& drop_remainder);

}  // namespace shoal::pipeline
