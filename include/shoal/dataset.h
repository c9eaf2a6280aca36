#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shoal/graph.h"

// Input pipelines, with the meanings and the ops of TensorFlow's tf.data:
//   const auto paths = pipeline::Dataset::ListFiles(graph, "logs/*.csv");
//   const auto rows = pipeline::Dataset::TextLines(paths).Batch(256).Map(parse).Prefetch();
//   const pipeline::Element batch = pipeline::Iterator::OneShot(rows).GetNext();
namespace shoal::pipeline {

// As a count of calls or a buffer's size, it leaves the choice to the engine.
inline constexpr int64_t kAutotune = -1;

// One of the tensors that make up an element. A dense one stands for its Output.
struct Component {
  Component(Output dense) : values(dense) {}
  // A sparse tensor. `known_shape` adds to what `dense_shape` tells while the graph is built.
  Component(Output indices, Output values, Output dense_shape,
            PartialShape known_shape = PartialShape::Unknown());

  bool is_sparse() const { return static_cast<bool>(indices); }
  PartialShape shape() const;
  // Throws TypeError if it is sparse.
  operator Output() const;

  Output indices;
  Output values;
  Output dense_shape;
  PartialShape known_shape = PartialShape::Unknown();
};
using Element = std::vector<Component>;

// What is known of a component in every element.
struct ComponentSpec {
  bool operator==(const ComponentSpec& other) const = default;

  DType dtype = DType::kInvalid;
  PartialShape shape = PartialShape::Unknown();
  bool is_sparse = false;
};
using ElementSpec = std::vector<ComponentSpec>;

struct ParallelOptions {
  // How many calls may overlap. Without it they run one after another.
  std::optional<Input> num_parallel_calls;
  // False allows the results in any order.
  std::optional<bool> deterministic;
};

struct ShuffleOptions {
  // Without it, or a seed of the graph, each run has another order.
  std::optional<Input> seed;
  bool reshuffle_each_iteration = true;
};

struct FileOptions {
  // "", "GZIP" or "ZLIB".
  Input compression = "";
  Input buffer_bytes = 256 << 10;
  // How many files take turns to give a record. Without it they are read one after another.
  std::optional<Input> num_parallel_reads;
};

// A recipe for a stream of elements. A handle, like Operation: each method adds nodes to its graph.
//
// A function that is given to a method is called at once, to build the nodes that will run for each
// element. They may use any tensor, variable or table of the graph. A tensor is computed when an
// iterator starts; a variable or a table is read when the function runs.
class Dataset {
 public:
  using Mapping = std::function<Element(const Element&)>;
  using Predicate = std::function<Output(const Element&)>;
  using Expansion = std::function<Dataset(const Element&)>;
  // These two take a state and an element. One gives the next state, the other also an element.
  using Reducer = std::function<Element(const Element&, const Element&)>;
  using Scanner = std::function<std::pair<Element, Element>(const Element&, const Element&)>;

  // The dataset that an op outputs.
  Dataset(Output handle, ElementSpec spec);

  static Dataset FromTensors(const Element& element);
  // An element for each row of `rows`.
  static Dataset FromTensorSlices(const Element& rows);
  static Dataset Range(const Graph& graph, const Input& start, const Input& stop,
                       const Input& step = 1, DType dtype = DType::kInt64);
  // The paths that fit one or more wildcard patterns, sorted or shuffled. No match is an error.
  static Dataset ListFiles(const Graph& graph, const Input& patterns,
                           const std::optional<ShuffleOptions>& shuffle = std::nullopt);
  // `paths` as a dataset, for the three functions below.
  static Dataset Files(const Graph& graph, const Input& paths);
  // The lines or the records of each file that `paths` names.
  static Dataset TextLines(const Dataset& paths, const FileOptions& options = {});
  static Dataset TFRecords(const Dataset& paths, const FileOptions& options = {});
  static Dataset FixedLengthRecords(const Dataset& paths, const Input& record_bytes,
                                    const Input& header_bytes = 0, const Input& footer_bytes = 0,
                                    const FileOptions& options = {});
  // Joins an element of each, until one of them ends.
  static Dataset Zip(const std::vector<Dataset>& datasets);

  const Output& handle() const { return handle_; }
  const ElementSpec& spec() const { return spec_; }
  Graph graph() const { return handle_.graph(); }

  Dataset Map(const Mapping& function, const ParallelOptions& options = {}) const;
  Dataset Filter(const Predicate& keeps) const;
  Dataset TakeWhile(const Predicate& goes_on) const;
  Dataset FlatMap(const Expansion& function) const;
  // Takes `block_length` elements in turn from each of `cycle_length` datasets.
  Dataset Interleave(const Expansion& function, const Input& cycle_length,
                     const Input& block_length = 1, const ParallelOptions& options = {}) const;
  // These two call their function again for as long as the state's shapes get less specific.
  Dataset Scan(const Element& initial_state, const Scanner& function) const;
  Element Reduce(const Element& initial_state, const Reducer& function) const;

  Dataset Shuffle(const Input& buffer_size, const ShuffleOptions& options = {}) const;
  // For these three, a count of -1 has no limit.
  Dataset Repeat(const Input& count = -1) const;
  Dataset Take(const Input& count) const;
  Dataset Skip(const Input& count) const;
  // Every `num_shards`th element, from the one at `index` on.
  Dataset Shard(const Input& num_shards, const Input& index) const;
  Dataset Concatenate(const Dataset& next) const;
  // Keeps the elements of the first whole pass; in memory if there is no path.
  Dataset Cache(const Input& path = "") const;
  Dataset Prefetch(const Input& buffer_size = kAutotune) const;
  Dataset IgnoreErrors(bool log_warning = false) const;

  Dataset Batch(const Input& size, const Input& drop_remainder = false) const;
  // Each component is padded to its shape, where -1 means the longest in the batch, with its value.
  // Without shapes, the components' own are used; without values, zeros or empty strings.
  Dataset PaddedBatch(const Input& size, std::vector<Input> shapes = {},
                      std::vector<Input> values = {}, const Input& drop_remainder = false) const;
  Dataset Unbatch() const;

  // The count of elements; -1 if it is infinite, and -2 if it is not known without reading them.
  Output Cardinality() const;
  // Its step fails unless there is exactly one.
  Element SingleElement() const;

 private:
  Output handle_;
  ElementSpec spec_;
};

// The columns of a line of CSV, or of a batch of lines. A column has the type of its default, and
// is required if that is an empty tensor.
Element ParseCsv(const Output& lines, const std::vector<Input>& defaults, char delimiter = ',');

struct Feature {
  std::string key;
  DType dtype = DType::kInvalid;
  // Without it, the feature is sparse and may have any count of values.
  std::optional<Shape> shape;
  // Without it, a feature that has a shape is required.
  std::optional<Input> default_value;
};
// A component for each of `features`, with a row for each of a vector of serialised Examples.
Element ParseExamples(const Output& records, const std::vector<Feature>& features);

// A position in a dataset, which a session keeps between steps. A handle, like Operation.
class Iterator {
 public:
  // Starts by itself, once. Throws Error(kInvalidArgument) if the dataset needs a placeholder, a
  // variable or a table.
  static Iterator OneShot(const Dataset& dataset);
  // Starts again whenever its initializer() runs. Sessions that give one `shared_name` share it.
  static Iterator Initializable(const Dataset& dataset, std::string_view shared_name = {});
  // For any dataset that fits `spec`; see MakeInitializer.
  static Iterator FromSpec(const Graph& graph, ElementSpec spec, std::string_view shared_name = {});
  // Whichever iterator `string_handle` names in a step.
  static Iterator FromStringHandle(const Output& string_handle, ElementSpec spec);
  // An existing iterator.
  Iterator(Output handle, ElementSpec spec, Operation initializer = {});

  const Output& handle() const { return handle_; }
  const ElementSpec& spec() const { return spec_; }
  // Null unless it is Initializable.
  const Operation& initializer() const { return initializer_; }

  // Starts it on `dataset`. Throws TypeError if that does not fit.
  Operation MakeInitializer(const Dataset& dataset, std::string_view name = {}) const;
  // Each step that needs it takes one element. After the last, steps fail with kOutOfRange.
  Element GetNext(std::string_view name = {}) const;
  Output StringHandle(std::string_view name = {}) const;

 private:
  Output handle_;
  ElementSpec spec_;
  Operation initializer_;
};

}  // namespace shoal::pipeline
