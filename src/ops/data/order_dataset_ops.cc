// Datasets that choose, arrange, batch and buffer the elements of others.

#include "data/read_ahead.h"
#include "data/transforms/batch.h"
#include "data/transforms/cache.h"
#include "data/transforms/order.h"
#include "data/transforms/shuffle.h"
#include "ops/data/dataset_op.h"
#include "ops/data/families.h"
#include "tensor/storage.h"

namespace shoal::data {
namespace {

constexpr DType kInteger = DType::kInt64;

template <DatasetPtr (*kMake)(const DatasetPtr&, int64_t)>
DatasetPtr MakeWithCount(KernelContext& context) {
  return kMake(InputDataset(context), IntegerInput(context, 1, "the count"));
}

DatasetPtr MakeShard(KernelContext& context) {
  return Sharded(InputDataset(context), PositiveInput(context, 1, "num_shards"),
                 IntegerInput(context, 2, "index"), context.attrs()["require_non_empty"].AsBool());
}

DatasetPtr MakeConcatenation(KernelContext& context) {
  return Concatenated(InputDataset(context), DatasetIn(context.input(1)));
}

DatasetPtr MakeZip(KernelContext& context) {
  std::vector<DatasetPtr> inputs(context.num_inputs());
  for (int i = 0; i < context.num_inputs(); ++i) inputs[i] = DatasetIn(context.input(i));
  return Zipped(inputs);
}

DatasetPtr MakeWindows(KernelContext& context) {
  return Windowed(InputDataset(context), PositiveInput(context, 1, "size"),
                  PositiveInput(context, 2, "shift"), PositiveInput(context, 3, "stride"),
                  BoolInput(context, 4, "drop_remainder"));
}

DatasetPtr MakeShuffle(KernelContext& context) {
  DatasetPtr shuffled =
      Shuffled(InputDataset(context), IntegerInput(context, 1, "buffer_size"),
               IntegerInput(context, 2, "seed"), IntegerInput(context, 3, "seed2"),
               context.attrs()["reshuffle_each_iteration"].AsBool());
  if (context.num_inputs() == 4) return shuffled;
  return Repeated(shuffled, IntegerInput(context, 4, "count"));
}

DatasetPtr MakeBatches(KernelContext& context) {
  return Batched(InputDataset(context), PositiveInput(context, 1, "batch_size"),
                 context.num_inputs() > 2 && BoolInput(context, 2, "drop_remainder"));
}

DatasetPtr MakePaddedBatches(KernelContext& context) {
  const int width = static_cast<int>(context.attrs()["N"].AsInt());
  if (context.attrs()["Toutput_types"].list_size() != width) {
    throw Error(InvalidArgument("there must be as many padding values as padded shapes"));
  }
  std::vector<Padding> paddings;
  for (int i = 0; i < width; ++i) {
    paddings.push_back({PartialShapeFromTensor(context.input(2 + i)).ValueOrThrow(),
                        KeepInput(context.input(2 + width + i))});
    if (paddings.back().value.rank() != 0) {
      throw Error(InvalidArgument("padding value ", i, " must be a scalar"));
    }
  }
  return PaddedAndBatched(InputDataset(context), PositiveInput(context, 1, "batch_size"),
                          BoolInput(context, 2 + 2 * width, "drop_remainder"), std::move(paddings));
}

DatasetPtr MakeUnbatched(KernelContext& context) { return Unbatched(InputDataset(context)); }

DatasetPtr MakeWithoutErrors(KernelContext& context) {
  return WithoutFailures(InputDataset(context), context.attrs()["log_warning"].AsBool());
}

DatasetPtr MakeCache(KernelContext& context) {
  const std::string prefix = StringInput(context, 1, "filename");
  if (prefix.empty()) return CachedInMemory(InputDataset(context));
  return CachedInFile(InputDataset(context), prefix, context.node().scope->files);
}

DatasetPtr MakeUnchanged(KernelContext& context) { return InputDataset(context); }

OpBuilder DefineUsualDataset(OpRegistry& ops, std::string name, std::string_view doc) {
  return WithMetadata(WithElementSpec(DefineTransformation(ops, std::move(name), doc)));
}

OpBuilder DefineShuffle(OpRegistry& ops, std::string name, std::string_view doc) {
  return DefineUsualDataset(ops, std::move(name), doc)
      .In("buffer_size", kInteger)
      .In("seed", kInteger)
      .In("seed2", kInteger)
      .Attr("reshuffle_each_iteration", true)
      .Cpu(DatasetKernel<MakeShuffle>);
}

// TensorFlow tunes a pipeline through these. Shoal does that by itself.
OpBuilder DefineHint(OpRegistry& ops, std::string name) {
  return WithElementSpec(DefineTransformation(ops, std::move(name), "The same dataset."))
      .Cpu(DatasetKernel<MakeUnchanged>);
}

void DefineHints(OpRegistry& ops) {
  DefineHint(ops, "OptimizeDataset")
      .In("optimizations", DType::kString)
      .Attr("optimization_configs", std::vector<std::string>());
  DefineHint(ops, "ModelDataset").Attr("algorithm", 0).Attr("cpu_budget", 0).Attr("ram_budget", 0);
  WithMetadata(DefineHint(ops, "OptionsDataset")).Attr("serialized_options", AttrKind::kString);
  DefineHint(ops, "RewriteDataset").In("rewrite_name", DType::kString);
  DefineHint(ops, "FinalizeDataset").Attr("has_captured_ref", false);
  DefineHint(ops, "MaxIntraOpParallelismDataset").In("max_intra_op_parallelism", kInteger);
  DefineHint(ops, "PrivateThreadPoolDataset").In("num_threads", kInteger);
}

void DefineBatchings(OpRegistry& ops) {
  DefineUsualDataset(ops, "BatchDataset", "Stacks consecutive elements.")
      .In("batch_size", kInteger)
      .Cpu(DatasetKernel<MakeBatches>);
  DefineUsualDataset(ops, "BatchDatasetV2", "The same, and it can drop a short last batch.")
      .In("batch_size", kInteger)
      .In("drop_remainder", DType::kBool)
      .Attr("parallel_copy", false)
      .Cpu(DatasetKernel<MakeBatches>);
  WithMetadata(DefineTransformation(ops, "PaddedBatchDatasetV2",
                                    "Pads consecutive elements to one shape, and stacks them."))
      .In("batch_size", kInteger)
      .In("padded_shapes", shoal::Repeated("N", kInteger))
      .In("padding_values", TypeList("Toutput_types"))
      .In("drop_remainder", DType::kBool)
      .Attr("parallel_copy", false)
      .TypeListAttr("Toutput_types")
      .Attr("output_shapes", AttrKind::kShapes)
      .CountAttr("N")
      .Cpu(DatasetKernel<MakePaddedBatches>);
  DefineUsualDataset(ops, "UnbatchDataset", "The rows of each element.")
      .Cpu(DatasetKernel<MakeUnbatched>);
  DefineUsualDataset(ops, "WindowDataset", "Datasets of consecutive elements.")
      .In("size", kInteger)
      .In("shift", kInteger)
      .In("stride", kInteger)
      .In("drop_remainder", DType::kBool)
      .Cpu(DatasetKernel<MakeWindows>);
}

}  // namespace

void DefineOrderDatasetOps(OpRegistry& ops) {
  DefineUsualDataset(ops, "RepeatDataset", "Goes through a dataset `count` times, or for ever.")
      .In("count", kInteger)
      .Cpu(DatasetKernel<MakeWithCount<Repeated>>);
  DefineUsualDataset(ops, "TakeDataset", "The first `count` elements.")
      .In("count", kInteger)
      .Cpu(DatasetKernel<MakeWithCount<Taken>>);
  DefineUsualDataset(ops, "SkipDataset", "All but the first `count` elements.")
      .In("count", kInteger)
      .Cpu(DatasetKernel<MakeWithCount<Skipped>>);
  DefineUsualDataset(ops, "ShardDataset", "One in every `num_shards` elements.")
      .In("num_shards", kInteger)
      .In("index", kInteger)
      .Attr("require_non_empty", false)
      .Cpu(DatasetKernel<MakeShard>);
  DefineUsualDataset(ops, "ConcatenateDataset", "One dataset after another.")
      .In("another_dataset", kVariantType)
      .Cpu(DatasetKernel<MakeConcatenation>);
  WithMetadata(WithElementSpec(DefineDataset(ops, "ZipDataset", "Datasets side by side.")))
      .In("input_datasets", shoal::Repeated("N", kVariantType))
      .CountAttr("N")
      .Cpu(DatasetKernel<MakeZip>);
  DefineShuffle(ops, "ShuffleDataset", "Draws each element at random from a buffer.");
  DefineShuffle(ops, "ShuffleAndRepeatDataset", "Shuffles, and then repeats.")
      .In("count", kInteger);
  WithElementSpec(DefineTransformation(ops, "IgnoreErrorsDataset", "Leaves out what fails."))
      .Attr("log_warning", false)
      .Cpu(DatasetKernel<MakeWithoutErrors>);
  DefineUsualDataset(ops, "CacheDataset", "Keeps the elements, in memory or in a file.")
      .In("filename", DType::kString)
      .Cpu(DatasetKernel<MakeCache>);
  DefineUsualDataset(ops, "PrefetchDataset", "Makes elements before they are asked for.")
      .In("buffer_size", kInteger)
      .Attr("slack_period", 0)
      .Attr("legacy_autotune", true)
      .Attr("buffer_size_min", 0)
      .Cpu(DatasetKernel<MakeWithCount<Prefetched>>);
  DefineBatchings(ops);
  DefineHints(ops);
}

}  // namespace shoal::data
