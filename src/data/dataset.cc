#include "data/dataset.h"

#include <algorithm>

#include "tensor/variant.h"

namespace shoal::data {
namespace {

void AddHeldDatasets(std::span<const Tensor> tensors, std::vector<DatasetPtr>& found) {
  for (const Tensor& tensor : tensors) {
    if (tensor.dtype() != kVariantType) continue;
    for (const Variant& value : std::span(tensor.data<Variant>(), tensor.size())) {
      if (value.dataset != nullptr) found.push_back(value.dataset);
      AddHeldDatasets(value.items, found);
    }
  }
}

}  // namespace

DatasetPtr Dataset::Make(Traits traits, Opener open) {
  constexpr int kMaxDepth = 2000;
  if (traits.depth > kMaxDepth) {
    throw Error(InvalidArgument("a pipeline may be at most ", kMaxDepth, " datasets deep"));
  }
  return DatasetPtr(new Dataset(traits, std::move(open)));
}

Dataset::Traits Dataset::After(std::initializer_list<DatasetPtr> inputs, int64_t cardinality) {
  return After(std::span(inputs.begin(), inputs.size()), cardinality);
}

Dataset::Traits Dataset::After(std::span<const DatasetPtr> inputs, int64_t cardinality) {
  Traits traits{.cardinality = cardinality};
  for (const DatasetPtr& input : inputs) {
    traits.is_pure &= input->traits_.is_pure;
    traits.depth = std::max(traits.depth, input->traits_.depth + 1);
  }
  return traits;
}

Tensor DatasetTensor(DatasetPtr dataset) {
  return VariantTensor({.kind = Variant::Kind::kDataset, .dataset = std::move(dataset)});
}

DatasetPtr DatasetIn(const Tensor& tensor) {
  const bool is_one_variant = tensor.dtype() == kVariantType && tensor.rank() == 0;
  if (!is_one_variant || tensor.data<Variant>()->dataset == nullptr) {
    throw Error(InvalidArgument("a ", tensor.dtype(), tensor.shape(), " tensor is not a dataset"));
  }
  return tensor.data<Variant>()->dataset;
}

Dataset::Traits TraitsOfHolder(std::span<const Tensor> tensors, int64_t cardinality) {
  std::vector<DatasetPtr> held;
  AddHeldDatasets(tensors, held);
  return Dataset::After(held, cardinality);
}

}  // namespace shoal::data
