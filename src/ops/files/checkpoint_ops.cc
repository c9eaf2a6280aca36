#include "io/file_system.h"
#include "kernel/op_registry.h"
#include "ops/files/families.h"
#include "ops/files/save_ops.h"
#include "shoal/checkpoint.h"
#include "storage/checkpoint/checkpoint_index.h"
#include "storage/checkpoint/checkpoint_writer.h"
#include "storage/checkpoint/restore.h"
#include "storage/checkpoint/stored_checkpoint.h"

namespace shoal {
namespace {

constexpr int kPrefix = CheckpointInput::kPrefix;
constexpr int kNames = CheckpointInput::kNames;
constexpr int kSlices = CheckpointInput::kSlices;

Status RestoreShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(CheckCheckpointInputs(context, context.num_outputs()));
  const Tensor* slices = context.value(kSlices);
  for (int i = 0; slices != nullptr && i < context.num_outputs(); ++i) {
    SHOAL_ASSIGN_OR_RETURN(const auto spec, RestoreSpec::Parse(slices->strings()[i]));
    if (spec.slice) context.set_output(i, ShapeOfRegion(spec.slice->Resolved()));
  }
  return OkStatus();
}

Status MergeShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(InputOfRank(context, 0, 1, "checkpoint_prefixes").status());
  return InputOfRank(context, 1, 0, "destination_prefix").status();
}

std::string StringAt(const KernelContext& context, int input, int index = 0) {
  return context.input(input).strings()[index].str();
}

Status Restore(KernelContext& context) {
  std::vector<TensorToRestore> wanted;
  for (int i = 0; i < context.num_outputs(); ++i) {
    SHOAL_ASSIGN_OR_RETURN(auto spec, RestoreSpec::Parse(StringAt(context, kSlices, i)));
    wanted.push_back(
        {StringAt(context, kNames, i), std::move(spec), context.node().types.outputs[i].dtype});
  }
  SHOAL_ASSIGN_OR_RETURN(const auto checkpoint, StoredCheckpoint::Open(StringAt(context, kPrefix)));
  SHOAL_ASSIGN_OR_RETURN(std::vector<Tensor> tensors, RestoreTensors(checkpoint, wanted));
  for (int i = 0; i < context.num_outputs(); ++i) context.SetOutput(i, std::move(tensors[i]));
  return OkStatus();
}

// Shoal's Saver notes in an attr which device writes each shard.
Status ShardIsOutOfSight(const KernelContext& context, int shard) {
  const AttrValue* devices = context.attrs().Find("_shard_devices");
  std::string writer = "another task";
  if (devices != nullptr && shard < devices->list_size() && !devices->AsStrings()[shard].empty()) {
    writer = devices->AsStrings()[shard];
  }
  return NotFound("host ", HostName(), " cannot see '", IndexPath(StringAt(context, 0, shard)),
                  "', which ", writer, " was to write. Every task that holds variables must see '",
                  DirName(StringAt(context, 1)), "' on one shared file system");
}

Status Merge(KernelContext& context) {
  std::vector<std::string> sources;
  for (int shard = 0; shard < context.input(0).size(); ++shard) {
    if (CheckpointExists(StringAt(context, 0, shard))) {
      sources.push_back(StringAt(context, 0, shard));
    } else if (!context.attrs()["allow_missing_files"].AsBool()) {
      return ShardIsOutOfSight(context, shard);
    }
  }
  if (sources.empty()) return InvalidArgument("there is no checkpoint to merge");
  return MergeCheckpoints(sources, StringAt(context, 1),
                          context.attrs()["delete_old_dirs"].AsBool());
}

}  // namespace

void DefineCheckpointOps(OpRegistry& ops) {
  ops.Define("RestoreV2", "Reads tensors, or any slices of them, from a checkpoint.")
      .Stateful()
      .WaitsForFiles()
      .In("prefix", DType::kString)
      .In("tensor_names", DType::kString)
      .In("shape_and_slices", DType::kString)
      .TypeListAttr("dtypes")
      .Out("tensors", TypeList("dtypes"))
      .Shape(RestoreShape)
      .Cpu(Restore);
  ops.Define("MergeV2Checkpoints", "Turns several checkpoints into the shards of one.")
      .Stateful()
      .WaitsForFiles()
      .In("checkpoint_prefixes", DType::kString)
      .In("destination_prefix", DType::kString)
      .Attr("delete_old_dirs", true)
      .Attr("allow_missing_files", false)
      .Shape(MergeShape)
      .Cpu(Merge);
}

}  // namespace shoal
