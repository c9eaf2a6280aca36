// Records what changes in variables and growing tables, and writes that as a delta.

#include <algorithm>
#include <string>
#include <vector>

#include "kernel/array_shapes.h"
#include "kernel/op_registry.h"
#include "ops/files/save_ops.h"
#include "ops/tables/families.h"
#include "ops/tables/table_files.h"
#include "state/variable.h"
#include "state/variable_delta.h"
#include "storage/checkpoint/checkpoint_writer.h"
#include "storage/checkpoint/delta_files.h"

namespace shoal {
namespace {

// The inputs of ShoalSaveChanges. ShoalMarkChanges has no prefix.
constexpr int kMarksInput = 0;
constexpr int kDeltaPrefixInput = 1;

ChangeCursor CursorOf(const KernelContext& context) {
  const auto* marks = context.input(kMarksInput).data<int64_t>();
  return {context.attrs()["reader"].AsString(), static_cast<uint64_t>(marks[0]),
          static_cast<uint64_t>(marks[1])};
}

// The resource that an input stands for, or null if it is a plain tensor.
Result<Table*> StateBehind(KernelContext& context, int input) {
  if (context.unread_variable(input) == nullptr &&
      context.input(input).dtype() != DType::kResource) {
    return static_cast<Table*>(nullptr);
  }
  return context.InputTable(input);
}

Status MarkChangesShape(ShapeContext& context) {
  if (context.input(kMarksInput).CouldBe({2})) return OkStatus();
  return InvalidArgument("marks must be two numbers, not of shape ", context.input(kMarksInput));
}

Status MarkChanges(KernelContext& context) {
  const ChangeCursor cursor = CursorOf(context);
  for (int input = kMarksInput + 1; input < context.num_inputs(); ++input) {
    SHOAL_ASSIGN_OR_RETURN(Table * state, StateBehind(context, input));
    if (auto* variable = dynamic_cast<VariableCell*>(state)) variable->TakeChanges(cursor);
    if (const auto* table = dynamic_cast<GrowingTable*>(state)) {
      SHOAL_ASSIGN_OR_RETURN(const auto contents, table->contents());
      TableSnapshot::Mark(*contents, cursor);
    }
  }
  return OkStatus();
}

Status SaveChangesShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, kDeltaPrefixInput, "the prefix"));
  for (const char* attr : {"names", "slices"}) {
    if (std::ssize(context.attrs()[attr].AsStrings()) != context.num_inputs() - 2) {
      return InvalidArgument("its ", attr, " must have a member for each of its tensors");
    }
  }
  return MarkChangesShape(context);
}

class DeltaWriter {
 public:
  DeltaWriter(ChangeCursor cursor, DataWriter& data) : cursor_(std::move(cursor)), data_(data) {}

  Status Add(KernelContext& context, int input, const std::string& name, const std::string& slice) {
    if (IsDeferredExport(context, input))
      return AddExport(context, input, ChangedValuesName(name, slice));
    SHOAL_ASSIGN_OR_RETURN(Table * state, StateBehind(context, input));
    if (state == nullptr) {
      return data_.WriteWhole(ChangedValuesName(name, slice), context.TakeInput(input));
    }
    if (const auto* column = dynamic_cast<TableColumn*>(state)) return tables_.Add(*column, name);
    auto& cell = dynamic_cast<VariableCell&>(*state);
    SHOAL_RETURN_IF_ERROR(cell.ShapeOfValue().status());
    variables_.push_back({&cell, cell.dtype()});
    values_names_.push_back(ChangedValuesName(name, slice));
    rows_names_.push_back(ChangedRowsName(name, slice));
    return OkStatus();
  }

  Status Write() {
    VariableDelta delta = TakeVariableChanges(variables_, cursor_);
    std::vector<VariableToSave> whole;
    whole.reserve(delta.whole.size());
    for (const int i : delta.whole) whole.push_back(variables_[i]);
    SHOAL_ASSIGN_OR_RETURN(const auto snapshot, SnapshotVariables(std::move(whole)));
    SHOAL_RETURN_IF_ERROR(WriteValues(*snapshot, delta.whole));
    for (ChangedFamily& family : delta.in_part) {
      std::ranges::sort(family.rows);
      SHOAL_RETURN_IF_ERROR(WriteValues(*SnapshotRows(variables_, family), family.members));
      const Tensor rows =
          Tensor::Borrow(DType::kInt64, {std::ssize(family.rows)}, family.rows.data(), nullptr);
      for (const int i : family.members)
        SHOAL_RETURN_IF_ERROR(data_.WriteWhole(rows_names_[i], rows));
    }
    for (const TableToSave& table : tables_.tables()) {
      TableSnapshot changes(table.contents, table.columns, cursor_);
      SHOAL_RETURN_IF_ERROR(WriteTable(table, changes, data_));
    }
    return OkStatus();
  }

 private:
  static bool IsDeferredExport(KernelContext& context, int input) {
    if (context.unread_variable(input) != nullptr) return false;
    const Tensor& handle = context.input(input);
    return handle.dtype() == DType::kResource && handle.rank() == 0 &&
           handle.data<ResourceHandle>()->names().kind == kDeferredExportKind;
  }

  Status AddExport(KernelContext& context, int input, const std::string& name) {
    SHOAL_ASSIGN_OR_RETURN(Resource * values, context.InputResource<Resource>(input));
    SHOAL_ASSIGN_OR_RETURN(const std::unique_ptr<Saveable> source, values->Save());
    SHOAL_ASSIGN_OR_RETURN(const int tensor, data_.Declare(name, std::nullopt));
    return WriteSaveable(*source, {&tensor, 1}, data_);
  }

  Status WriteValues(Saveable& source, const std::vector<int>& members) {
    std::vector<int> tensors;
    for (const int i : members) {
      SHOAL_ASSIGN_OR_RETURN(tensors.emplace_back(), data_.Declare(values_names_[i], std::nullopt));
    }
    return WriteSaveable(source, tensors, data_);
  }

  const ChangeCursor cursor_;
  DataWriter& data_;
  std::vector<VariableToSave> variables_;
  std::vector<std::string> values_names_;
  std::vector<std::string> rows_names_;
  TablesToSave tables_;
};

Status SaveChanges(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(
      DataWriter data,
      DataWriter::Create(context.input(kDeltaPrefixInput).scalar<std::string_view>()));
  DeltaWriter writer(CursorOf(context), data);
  const std::vector<std::string>& names = context.attrs()["names"].AsStrings();
  const std::vector<std::string>& slices = context.attrs()["slices"].AsStrings();
  for (int i = 0; i < std::ssize(names); ++i) {
    SHOAL_RETURN_IF_ERROR(writer.Add(context, kDeltaPrefixInput + 1 + i, names[i], slices[i]));
  }
  SHOAL_RETURN_IF_ERROR(writer.Write());
  return FinishCheckpoint(std::move(data));
}

}  // namespace

void DefineDeltaOps(OpRegistry& ops) {
  // Both wait for the locks of whole variables, which the compute pool should not.
  const auto reader = [&](const char* name, std::string_view doc) {
    return ops.Define(name, doc)
        .Origin(OpOrigin::kShoal)
        .Stateful()
        .WaitsForFiles()
        .In("marks", DType::kInt64)
        .TypeListAttr("dtypes")
        .Attr("reader", AttrKind::kString);
  };
  reader("ShoalMarkChanges", "Has variables and growing tables record their changes from marks[1].")
      .In("tensors", TypeList("dtypes"))
      .TakesVariablesUnread(kMarksInput + 1)
      .Shape(MarkChangesShape)
      .Cpu(MarkChanges);
  reader("ShoalSaveChanges", "Writes their changes since marks[0], and goes on from marks[1].")
      .In("prefix", DType::kString)
      .In("tensors", TypeList("dtypes"))
      .Attr("names", AttrKind::kStrings)
      .Attr("slices", AttrKind::kStrings)
      .TakesVariablesUnread(kDeltaPrefixInput + 1)
      .Shape(SaveChangesShape)
      .Cpu(SaveChanges);
}

}  // namespace shoal
