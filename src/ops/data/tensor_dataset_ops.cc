// Datasets of what is in memory already.

#include "data/sources/tensors.h"
#include "ops/data/dataset_op.h"
#include "ops/data/families.h"

namespace shoal::data {
namespace {

DatasetPtr MakeTensorDataset(KernelContext& context) {
  return DatasetOfOne(KeepInputs(context, 0, context.num_inputs()));
}

DatasetPtr MakeTensorSliceDataset(KernelContext& context) {
  return DatasetOfRows(KeepInputs(context, 0, context.num_inputs()));
}

DatasetPtr MakeSparseTensorSliceDataset(KernelContext& context) {
  const std::vector<Tensor> parts = KeepInputs(context, 0, 3);
  return DatasetOfSparseRows(parts[0], parts[1], parts[2]);
}

DatasetPtr MakeRangeDataset(KernelContext& context) {
  return DatasetOfRange(IntegerInput(context, 0, "start"), IntegerInput(context, 1, "stop"),
                        IntegerInput(context, 2, "step"),
                        context.attrs()["output_types"].AsTypes()[0]);
}

OpBuilder DefineDatasetOfTensors(OpRegistry& ops, std::string name, std::string_view doc) {
  return WithMetadata(DefineDataset(ops, std::move(name), doc))
      .In("components", TypeList("Toutput_types"))
      .TypeListAttr("Toutput_types", 1, kEdgeTypes)
      .Attr("output_shapes", AttrKind::kShapes);
}

}  // namespace

void DefineTensorDatasetOps(OpRegistry& ops) {
  DefineDatasetOfTensors(ops, "TensorDataset", "A dataset of one element.")
      .Cpu(DatasetKernel<MakeTensorDataset>);
  DefineDatasetOfTensors(ops, "TensorSliceDataset", "A dataset of the rows of `components`.")
      .Attr("is_files", false)
      .Attr("replicate_on_split", false)
      .Cpu(DatasetKernel<MakeTensorSliceDataset>);
  DefineDataset(ops, "SparseTensorSliceDataset", "A dataset of the rows of a sparse tensor.")
      .In("indices", DType::kInt64)
      .In("values", "Tvalues")
      .In("dense_shape", DType::kInt64)
      .TypeAttr("Tvalues")
      .Cpu(DatasetKernel<MakeSparseTensorSliceDataset>);
  WithMetadata(WithElementSpec(DefineDataset(ops, "RangeDataset", "A dataset of a range.")))
      .In("start", DType::kInt64)
      .In("stop", DType::kInt64)
      .In("step", DType::kInt64)
      .Attr("replicate_on_split", false)
      .Cpu(DatasetKernel<MakeRangeDataset>);
}

}  // namespace shoal::data
