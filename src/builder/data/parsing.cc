#include "builder/data/elements.h"
#include "shoal/ops.h"

namespace shoal::pipeline {

Element ParseCsv(const Output& lines, const std::vector<Input>& defaults, char delimiter) {
  std::vector<Input> inputs = {lines};
  inputs.insert(inputs.end(), defaults.begin(), defaults.end());
  const std::vector<Output> columns =
      ops::AddOp("DecodeCSV", inputs, {{"field_delim", std::string(1, delimiter)}}).outputs();
  return {columns.begin(), columns.end()};
}

Element ParseExamples(const Output& records, const std::vector<Feature>& features) {
  std::vector<Input> sparse_keys, dense_keys, defaults;
  std::vector<DType> sparse_types;
  std::vector<PartialShape> dense_shapes;
  for (const Feature& feature : features) {
    (feature.shape ? dense_keys : sparse_keys).emplace_back(feature.key);
    if (feature.shape) {
      dense_shapes.emplace_back(*feature.shape);
      defaults.emplace_back(
          ops::Constant(records.graph(), feature.default_value.value_or(Tensor(feature.dtype, {0})),
                        feature.dtype));
    } else {
      sparse_types.push_back(feature.dtype);
    }
  }
  std::vector<Input> inputs = {records, Tensor(DType::kString, {0})};
  for (const auto* list : {&sparse_keys, &dense_keys, &defaults}) {
    inputs.insert(inputs.end(), list->begin(), list->end());
  }
  const int num_sparse = static_cast<int>(sparse_keys.size());
  const Operation parsed = ops::AddOp("ParseExample", inputs,
                                      {{"Nsparse", num_sparse},
                                       {"Ndense", dense_keys.size()},
                                       {"sparse_types", std::move(sparse_types)},
                                       {"dense_shapes", std::move(dense_shapes)}});
  // The outputs are all the indices, then the values, the dense shapes and the dense features.
  Element element;
  int sparse = 0;
  int dense = 3 * num_sparse;
  for (const Feature& feature : features) {
    if (feature.shape) {
      element.emplace_back(parsed.output(dense++));
    } else {
      element.emplace_back(parsed.output(sparse), parsed.output(num_sparse + sparse),
                           parsed.output(2 * num_sparse + sparse));
      ++sparse;
    }
  }
  return element;
}

}  // namespace shoal::pipeline
