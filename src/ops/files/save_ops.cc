#include "ops/files/save_ops.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/guarded.h"
#include "kernel/array_shapes.h"
#include "kernel/op_registry.h"
#include "ops/files/families.h"
#include "state/step_resource.h"
#include "state/variable.h"
#include "state/variable_snapshot.h"
#include "storage/checkpoint/checkpoint_writer.h"
#include "tensor/string_arena.h"

namespace shoal {
namespace {

// How much crosses from one task to another at a time.
constexpr size_t kPiecesMessageBytes = size_t{1} << 20;

// A checkpoint that is being written.
struct SaveInProgress {
  static constexpr int kResource = -1;

  DataWriter data;
  // For each of the save's names, its tensor in `data`. A resource declares its own.
  std::vector<int> tensors;
};

std::string TextAt(const KernelContext& context, int input, int64_t index = 0) {
  return context.input(input).strings()[index].str();
}

Status WriteResource(KernelContext& context, int input, int64_t position, DataWriter& data) {
  const std::string name = TextAt(context, CheckpointInput::kNames, position);
  if (context.input(input).rank() != 0 ||
      !TextAt(context, CheckpointInput::kSlices, position).empty()) {
    return InvalidArgument("'", name, "' must be the handle of one whole resource");
  }
  SHOAL_ASSIGN_OR_RETURN(Resource * resource, context.InputResource<Resource>(input));
  SHOAL_ASSIGN_OR_RETURN(const std::unique_ptr<Saveable> source, resource->Save());
  std::vector<int> tensors;
  for (const std::string& suffix : source->suffixes()) {
    SHOAL_ASSIGN_OR_RETURN(tensors.emplace_back(), data.Declare(name + suffix, std::nullopt));
  }
  return WriteSaveable(*source, tensors, data);
}

// Starts a checkpoint and writes the node's tensors, which are those at `positions` of its names.
Result<SaveInProgress> WriteInputs(KernelContext& context, std::span<const int64_t> positions) {
  const auto input_of = [](size_t i) {
    return CheckpointInput::kFirstTensor + static_cast<int>(i);
  };
  std::vector<VariableToSave> variables;
  std::set<int64_t> resources;
  for (size_t i = 0; i < positions.size(); ++i) {
    const DType dtype = context.node().types.inputs[input_of(i)].dtype;
    if (VariableCell* cell = context.unread_variable(input_of(i))) {
      variables.push_back({cell, dtype});
    } else if (dtype == DType::kResource) {
      resources.insert(positions[i]);
    }
  }
  SHOAL_ASSIGN_OR_RETURN(const auto snapshot, SnapshotVariables(std::move(variables)));
  SHOAL_ASSIGN_OR_RETURN(DataWriter data,
                         DataWriter::Create(TextAt(context, CheckpointInput::kPrefix)));
  std::vector<int> tensors(context.input(CheckpointInput::kNames).size(),
                           SaveInProgress::kResource);
  for (int64_t i = 0; i < std::ssize(tensors); ++i) {
    if (resources.contains(i)) continue;
    SHOAL_ASSIGN_OR_RETURN(auto slice,
                           SliceSpec::Parse(TextAt(context, CheckpointInput::kSlices, i)));
    SHOAL_ASSIGN_OR_RETURN(
        tensors[i], data.Declare(TextAt(context, CheckpointInput::kNames, i), std::move(slice)));
  }

  std::vector<int> of_variables;
  for (size_t i = 0; i < positions.size(); ++i) {
    const int tensor = tensors[positions[i]];
    if (context.unread_variable(input_of(i)) != nullptr) {
      of_variables.push_back(tensor);
    } else if (tensor == SaveInProgress::kResource) {
      SHOAL_RETURN_IF_ERROR(WriteResource(context, input_of(i), positions[i], data));
    } else {
      const Tensor value = context.TakeInput(input_of(i));
      SHOAL_RETURN_IF_ERROR(data.Write(tensor, value.shape(), 0, value));
    }
  }
  SHOAL_RETURN_IF_ERROR(WriteSaveable(*snapshot, of_variables, data));
  return SaveInProgress{std::move(data), std::move(tensors)};
}

Status SaveShape(ShapeContext& context) {
  return CheckCheckpointInputs(context, context.num_inputs() - CheckpointInput::kFirstTensor);
}

Status SaveAtOnce(KernelContext& context) {
  std::vector<int64_t> positions(context.num_inputs() - CheckpointInput::kFirstTensor);
  std::iota(positions.begin(), positions.end(), 0);
  SHOAL_ASSIGN_OR_RETURN(SaveInProgress save, WriteInputs(context, positions));
  return FinishCheckpoint(std::move(save.data));
}

class DeferredRead final : public Kernel {
 public:
  explicit DeferredRead(const KernelNode& /*node*/) {}

  Status Compute(KernelContext& context) override {
    SHOAL_ASSIGN_OR_RETURN(VariableCell * variable, context.InputVariable(0));
    SHOAL_RETURN_IF_ERROR(variable->CheckHolds(OutputType(context)));
    passed_on_.Lock()->insert(variable->shared_from_this());
    context.SetOutput(0, variable);
    return OkStatus();
  }

 private:
  // A token does not keep its variable alive.
  Guarded<std::set<std::shared_ptr<Resource>>> passed_on_;
};

// The rest is for a save across tasks. Its two ends are resources of the step.
struct OpenSave final : Resource {
  explicit OpenSave(SaveInProgress begun) : save(std::optional(std::move(begun))) {}

  // Empty once it is finished.
  Guarded<std::optional<SaveInProgress>> save;
};

struct OpenSnapshot final : Resource {
  // The input, if it is a resource.
  std::shared_ptr<Resource> resource;
  // They stand in for the inputs that came as plain tensors.
  std::vector<std::unique_ptr<VariableCell>> own_cells;
  Guarded<std::unique_ptr<Saveable>> source;
};

// A failure of one of the planner's nodes is that of the user's.
template <KernelFunction kKernel>
Status OnBehalfOfSave(KernelContext& context) {
  const Status status = kKernel(context);
  if (status.ok()) return status;
  const std::string& save = context.attrs()["save"].AsString();
  return {status.code(), StrCat("node '", save, "' (SaveV2): ", status.message()), save};
}

Status BeginSaveShape(ShapeContext& context) {
  const int64_t count = context.attrs()["count"].AsInt();
  const std::vector<int64_t>& positions = context.attrs()["positions"].AsInts();
  const auto is_good = [&](int64_t position) { return position >= 0 && position < count; };
  if (std::ssize(positions) != context.num_inputs() - CheckpointInput::kFirstTensor ||
      !std::all_of(positions.begin(), positions.end(), is_good)) {
    return InvalidArgument("its positions do not fit its tensors");
  }
  return CheckCheckpointInputs(context, count);
}

Status BeginSave(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(SaveInProgress save,
                         WriteInputs(context, context.attrs()["positions"].AsInts()));
  context.SetOutput(0,
                    AddStepResource(context, "save", std::make_shared<OpenSave>(std::move(save))));
  return OkStatus();
}

// The inputs are variables and tensors, or else one resource.
Result<std::unique_ptr<Saveable>> SnapshotInputs(KernelContext& context, OpenSnapshot& open) {
  if (context.node().types.inputs[0].dtype == DType::kResource) {
    SHOAL_ASSIGN_OR_RETURN(Resource * resource, context.InputResource<Resource>(0));
    open.resource = resource->shared_from_this();
    return resource->Save();
  }
  std::vector<VariableToSave> variables;
  for (int i = 0; i < context.num_inputs(); ++i) {
    VariableCell* cell = context.unread_variable(i);
    if (cell == nullptr) {
      cell = open.own_cells.emplace_back(std::make_unique<VariableCell>()).get();
      VariableCell::UpdateLock({cell}).Assign(context.TakeInput(i));
    }
    variables.push_back({cell, context.node().types.inputs[i].dtype});
  }
  return SnapshotVariables(std::move(variables));
}

Status OpenSnapshotOfInputs(KernelContext& context) {
  const auto open = std::make_shared<OpenSnapshot>();
  SHOAL_ASSIGN_OR_RETURN(*open->source.Lock(), SnapshotInputs(context, *open));
  context.SetOutput(0, AddStepResource(context, "snapshot", open));
  return OkStatus();
}

Status MalformedPiece() {
  return InvalidArgument("another task has sent a malformed piece of a variable");
}

void PutElements(std::string& message, const Tensor& elements) {
  if (elements.dtype() != DType::kString) {
    return PutString(message, {elements.data<char>(), elements.byte_size()});
  }
  std::string texts;
  PutVarint(texts, elements.size());
  for (const std::string_view text : elements.strings()) PutString(texts, text);
  PutString(message, texts);
}

Status WriteElements(DataWriter& data, int tensor, DType dtype, const Shape& shape, int64_t first,
                     std::string_view elements) {
  if (dtype != DType::kString) return data.Write(tensor, dtype, shape, first, elements);
  ByteReader texts(elements);
  Tensor strings(DType::kString, {static_cast<int64_t>(texts.Count())});
  StringWriter out(strings);
  for (int64_t i = 0; i < strings.size(); ++i) out.Set(i, texts.String());
  return texts.ok() ? data.Write(tensor, shape, first, strings) : MalformedPiece();
}

// A message holds, for each piece: the tensor, the first element, the rank, the sizes and the
// elements.
Status ReadPieces(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(OpenSnapshot * open, context.InputResource<OpenSnapshot>(0));
  const auto source = open->source.Lock();
  const auto message = std::make_shared<std::string>();
  while (message->size() < kPiecesMessageBytes / 2) {
    SHOAL_ASSIGN_OR_RETURN(const std::optional<Saveable::Piece> piece, (*source)->Next());
    if (!piece) break;
    PutVarint(*message, piece->tensor);
    PutVarint(*message, piece->first);
    PutVarint(*message, piece->shape.rank());
    for (const int64_t size : piece->shape.dims()) PutVarint(*message, size);
    PutElements(*message, piece->elements);
  }
  // Like the snapshot's own copy, it takes no room within the memory limit from other steps.
  context.SetOutput(
      0, Tensor::Borrow(DType::kUInt8, {std::ssize(*message)}, message->data(), message));
  return OkStatus();
}

// Outputs whether there were any.
Status WritePieces(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(OpenSave * open, context.InputResource<OpenSave>(0));
  const auto guard = open->save.Lock();
  if (!*guard) return FailedPrecondition("the save has been finished");
  SaveInProgress& save = **guard;
  const std::vector<int64_t>& positions = context.attrs()["positions"].AsInts();
  const std::vector<DType>& dtypes = context.attrs()["dtypes"].AsTypes();
  const Tensor& bytes = context.input(1);
  ByteReader message({bytes.data<char>(), bytes.byte_size()});
  while (message.remaining() > 0) {
    const uint64_t tensor = message.Varint();
    const auto first = static_cast<int64_t>(message.Varint());
    std::vector<int64_t> dims(message.Count());
    for (int64_t& size : dims) size = static_cast<int64_t>(message.Varint());
    const std::string_view elements = message.String();
    if (!message.ok() || tensor >= std::min(positions.size(), dtypes.size()) ||
        static_cast<uint64_t>(positions[tensor]) >= save.tensors.size() ||
        save.tensors[positions[tensor]] == SaveInProgress::kResource) {
      return MalformedPiece();
    }
    SHOAL_RETURN_IF_ERROR(WriteElements(save.data, save.tensors[positions[tensor]], dtypes[tensor],
                                        Shape(dims), first, elements));
  }
  context.SetOutput(0, Tensor::Scalar(bytes.size() > 0));
  return OkStatus();
}

Status FinishSave(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(OpenSave * open, context.InputResource<OpenSave>(0));
  const auto guard = open->save.Lock();
  if (!*guard) return FailedPrecondition("the save has been finished");
  DataWriter data = std::move((*guard)->data);
  guard->reset();
  return FinishCheckpoint(std::move(data));
}

}  // namespace

Status WriteSaveable(Saveable& source, std::span<const int> tensors, DataWriter& data) {
  while (true) {
    SHOAL_ASSIGN_OR_RETURN(const std::optional<Saveable::Piece> piece, source.Next());
    if (!piece) return OkStatus();
    SHOAL_CHECK(static_cast<size_t>(piece->tensor) < tensors.size());
    SHOAL_RETURN_IF_ERROR(
        data.Write(tensors[piece->tensor], piece->shape, piece->first, piece->elements));
  }
}

Status CheckCheckpointInputs(ShapeContext& context, int64_t count) {
  SHOAL_RETURN_IF_ERROR(InputOfRank(context, CheckpointInput::kPrefix, 0, "the prefix").status());
  for (const int input : {CheckpointInput::kNames, CheckpointInput::kSlices}) {
    if (!context.input(input).CouldBe({count})) {
      return InvalidArgument(input == CheckpointInput::kNames ? "tensor_names" : "shape_and_slices",
                             " has the shape ", context.input(input), ", but there are ", count,
                             " tensors");
    }
  }
  return OkStatus();
}

void DefineSaveOps(OpRegistry& ops) {
  const auto writer = [&](std::string_view name, std::string_view doc, int64_t fewest_tensors) {
    return ops.Define(std::string(name), doc)
        .Stateful()
        .WaitsForFiles()
        .In("prefix", DType::kString)
        .In("tensor_names", DType::kString)
        .In("shape_and_slices", DType::kString)
        .In("tensors", TypeList("dtypes"))
        .TypeListAttr("dtypes", fewest_tensors)
        .TakesVariablesUnread(CheckpointInput::kFirstTensor);
  };
  writer("SaveV2", "Writes tensors, or slices of larger ones, as a checkpoint.", 1)
      .Shape(SaveShape)
      .Cpu(SaveAtOnce);

  ops.Define(std::string(kDeferredReadOp), "A variable, for its one consumer to read.")
      .Origin(OpOrigin::kPlanner)
      .Stateful()
      .In("resource", DType::kResource)
      .Out("value", "dtype")
      .TypeAttr("dtype")
      .ConstantCost()
      .Cpu<DeferredRead>();
  writer(kBeginSaveOp, "Starts a checkpoint of `count` tensors, and writes some of them.", 0)
      .Origin(OpOrigin::kPlanner)
      .Out("save", DType::kResource)
      .CountAttr("count")
      .Attr("positions", AttrKind::kInts)
      .Shape(BeginSaveShape)
      .Cpu(BeginSave);

  const auto helper = [&](std::string_view name, std::string_view doc) {
    return ops.Define(std::string(name), doc)
        .Origin(OpOrigin::kPlanner)
        .Stateful()
        .Attr("save", AttrKind::kString);
  };
  helper(kOpenSnapshotOp, "Starts to read variables for a save on another task.")
      .In("variables", TypeList("dtypes"))
      .Out("snapshot", DType::kResource)
      .TypeListAttr("dtypes")
      .TakesVariablesUnread(0)
      .Cpu(OnBehalfOfSave<OpenSnapshotOfInputs>);
  // It waits for variables' locks, which neither the receive thread nor the compute pool should.
  helper(kReadPiecesOp, "The next pieces of a snapshot; none once it is complete.")
      .In("snapshot", DType::kResource)
      .Out("pieces", DType::kUInt8)
      .WaitsForFiles()
      .Cpu(OnBehalfOfSave<ReadPieces>);
  helper(kWritePiecesOp, "Adds pieces of the tensors at `positions` to a checkpoint.")
      .In("open_save", DType::kResource)
      .In("pieces", DType::kUInt8)
      .Out("more", DType::kBool)
      .Attr("positions", AttrKind::kInts)
      .TypeListAttr("dtypes")
      .WaitsForFiles()
      .Cpu(OnBehalfOfSave<WritePieces>);
  helper(kFinishSaveOp, "Publishes a checkpoint whose tensors have all been written.")
      .In("open_save", DType::kResource)
      .WaitsForFiles()
      .Cpu(OnBehalfOfSave<FinishSave>);
}

}  // namespace shoal
