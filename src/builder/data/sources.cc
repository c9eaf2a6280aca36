// The datasets that a pipeline starts from.

#include "builder/data/elements.h"
#include "shoal/ops.h"
#include "tensor/variant.h"

namespace shoal::pipeline {
namespace {

const ElementSpec& StringSpec() {
  static const ElementSpec* const spec = new ElementSpec{{DType::kString, {}}};
  return *spec;
}

Dataset OfTensors(std::string_view op, const std::vector<Output>& tensors, ElementSpec spec) {
  if (tensors.empty()) builder::Refuse("a dataset's elements need at least one component");
  Attrs attrs = WithSpec(spec);
  attrs.Erase("output_types");
  return {ops::Apply(op, {tensors.begin(), tensors.end()}, std::move(attrs)), std::move(spec)};
}

// `op` reads one file, whose path comes before `operands`.
Dataset ReadEach(const Dataset& paths, std::string_view op, const std::vector<Input>& operands,
                 const std::optional<Input>& num_parallel_reads) {
  const ElementSpec& spec = paths.spec();
  if (!HaveSameKinds(spec, StringSpec()) || !spec[0].shape.CouldBe({})) {
    builder::RefuseType("a dataset of paths must hold scalar strings, not ", DescribeSpec(spec));
  }
  const auto read = [&](const Element& path) {
    std::vector<Input> inputs = {path[0]};
    inputs.insert(inputs.end(), operands.begin(), operands.end());
    return Dataset(ops::Apply(op, inputs), StringSpec());
  };
  if (!num_parallel_reads) return paths.FlatMap(read);
  const bool is_tuned = !num_parallel_reads->output() &&
                        num_parallel_reads->ValueAs(DType::kInt64).data<int64_t>()[0] == kAutotune;
  if (is_tuned) return paths.Interleave(read, kAutotune, 1, {.num_parallel_calls = kAutotune});
  return InterleaveReadingAhead(paths, read, *num_parallel_reads);
}

}  // namespace

Dataset::Dataset(Output handle, ElementSpec spec) : handle_(handle), spec_(std::move(spec)) {
  if (handle.dtype() != kVariantType) {
    builder::RefuseType("'", handle.name(), "' is ", handle.dtype(), ", and so not a dataset");
  }
}

Dataset Dataset::FromTensors(const Element& element) {
  return OfTensors("TensorDataset", Encode(element), SpecOf(element));
}

Dataset Dataset::FromTensorSlices(const Element& rows) {
  ElementSpec spec = SpecOf(rows);
  int64_t count = kUnknownDim;
  for (ComponentSpec& part : spec) {
    if (part.shape.rank() == 0) builder::Refuse("a scalar has no rows to slice");
    const int64_t own = part.shape.dim(0);
    if (count != kUnknownDim && own != kUnknownDim && own != count) {
      builder::Refuse("the tensors to slice must have as many rows each, not ", count, " and ",
                      own);
    }
    count = std::max(count, own);
    part.shape.Erase(0);
  }
  return OfTensors("TensorSliceDataset", EncodeRows(rows), std::move(spec));
}

Dataset Dataset::Range(const Graph& graph, const Input& start, const Input& stop, const Input& step,
                       DType dtype) {
  const ElementSpec spec = {{dtype, {}}};
  return {graph.AddOp("RangeDataset", {start, stop, step}, WithSpec(spec)).output(), spec};
}

Dataset Dataset::ListFiles(const Graph& graph, const Input& patterns,
                           const std::optional<ShuffleOptions>& shuffle) {
  const Scope named = graph.NameScope("list_files");
  const Output wanted = ops::Constant(graph, patterns, DType::kString, "file_pattern");
  const Output matches = ops::Apply("MatchingFiles", {wanted});
  const Output count = ops::NumElements(matches, DType::kInt64);
  const Operation found = ops::Assert(count > 0, {"No files matched pattern:", wanted});
  const Dataset sorted = FromTensorSlices({ops::After({found}, matches)});
  return shuffle ? sorted.Shuffle(ops::Maximum(count, 1), *shuffle) : sorted;
}

Dataset Dataset::Files(const Graph& graph, const Input& paths) {
  const Output given = ops::Constant(graph, paths, DType::kString, "filenames");
  return FromTensorSlices({ops::Reshape(given, {-1}, "flat_filenames")});
}

Dataset Dataset::TextLines(const Dataset& paths, const FileOptions& options) {
  return ReadEach(paths, "TextLineDataset", {options.compression, options.buffer_bytes},
                  options.num_parallel_reads);
}

Dataset Dataset::TFRecords(const Dataset& paths, const FileOptions& options) {
  return ReadEach(paths, "TFRecordDataset", {options.compression, options.buffer_bytes},
                  options.num_parallel_reads);
}

Dataset Dataset::FixedLengthRecords(const Dataset& paths, const Input& record_bytes,
                                    const Input& header_bytes, const Input& footer_bytes,
                                    const FileOptions& options) {
  return ReadEach(
      paths, "FixedLengthRecordDatasetV2",
      {header_bytes, record_bytes, footer_bytes, options.buffer_bytes, options.compression},
      options.num_parallel_reads);
}

Dataset Dataset::Zip(const std::vector<Dataset>& datasets) {
  if (datasets.empty()) builder::Refuse("there is no dataset to zip");
  std::vector<Input> handles;
  ElementSpec spec;
  for (const Dataset& dataset : datasets) {
    handles.emplace_back(dataset.handle());
    spec.insert(spec.end(), dataset.spec().begin(), dataset.spec().end());
  }
  return {ops::Apply("ZipDataset", handles, WithSpec(spec)), spec};
}

}  // namespace shoal::pipeline
