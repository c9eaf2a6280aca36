// Ops that read vocabulary files, and move a saved matrix's rows from one vocabulary to another.

#include <algorithm>
#include <numeric>

#include "kernel/array_shapes.h"
#include "kernel/op_registry.h"
#include "ops/lookup/families.h"
#include "ops/lookup/vocabulary_file.h"
#include "state/lookup_table.h"
#include "storage/checkpoint/restore.h"

namespace shoal {
namespace {

// In a remapping, what the old vocabulary lacks.
constexpr int64_t kNotInOldVocabulary = -1;

Status TextFileShape(ShapeContext& context) {
  const Attrs& attrs = context.attrs();
  if (std::min(attrs["key_index"].AsInt(), attrs["value_index"].AsInt()) <
      VocabularyFile::kWholeLine) {
    return InvalidArgument("key_index and value_index must be at least -2");
  }
  if (attrs["vocab_size"].AsInt() < VocabularyFile::kAllLines) {
    return InvalidArgument("vocab_size must be at least -1");
  }
  return CheckScalarInput(context, 1, "filename");
}

Status FillTableFromFile(KernelContext& context) {
  const Attrs& attrs = context.attrs();
  const std::string& delimiter = attrs["delimiter"].AsString();
  if (delimiter.size() != 1) return InvalidArgument("the delimiter must be one byte");
  SHOAL_ASSIGN_OR_RETURN(LookupTable * table, context.InputResource<LookupTable>(0));
  if (table->spec().kind != LookupSpec::Kind::kFixed) {
    return InvalidArgument("a file can fill only a fixed table, not ", table->spec());
  }
  // Every session that shares the table runs its initializer.
  if (table->is_filled()) return OkStatus();
  SHOAL_ASSIGN_OR_RETURN(const auto file,
                         VocabularyFile::Read(context.input(1).scalar<std::string_view>(),
                                              attrs["vocab_size"].AsInt(), "vocab_size"));
  const auto column = [&](const char* index, DType dtype) {
    return file.Column(attrs[index].AsInt(), dtype, delimiter[0], attrs["offset"].AsInt());
  };
  SHOAL_ASSIGN_OR_RETURN(const Tensor keys, column("key_index", table->spec().key_dtype));
  SHOAL_ASSIGN_OR_RETURN(const Tensor values, column("value_index", table->spec().value_dtype));
  return table->Import(keys, values, file.path());
}

Status VocabRemappingShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 0, "new_vocab_file"));
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 1, "old_vocab_file"));
  if (context.attrs()["old_vocab_size"].AsInt() < VocabularyFile::kAllLines) {
    return InvalidArgument("old_vocab_size must be at least -1");
  }
  context.set_output(0, {context.attrs()["num_new_vocab"].AsInt()});
  context.set_output(1, {});
  return OkStatus();
}

Status GenerateVocabRemapping(KernelContext& context) {
  const Attrs& attrs = context.attrs();
  const int64_t first = attrs["new_vocab_offset"].AsInt();
  const int64_t end = AddSizes(first, attrs["num_new_vocab"].AsInt());
  SHOAL_ASSIGN_OR_RETURN(const auto now,
                         VocabularyFile::Read(context.input(0).scalar<std::string_view>(), end,
                                              "the size of the new vocabulary"));
  SHOAL_ASSIGN_OR_RETURN(const auto old,
                         VocabularyFile::Read(context.input(1).scalar<std::string_view>(),
                                              attrs["old_vocab_size"].AsInt(), "old_vocab_size"));
  SHOAL_ASSIGN_OR_RETURN(const Tensor ids, old.Column(VocabularyFile::kLineNumber, DType::kInt64));
  LookupTable old_ids({LookupSpec::Kind::kFixed, DType::kString, DType::kInt64});
  SHOAL_RETURN_IF_ERROR(old_ids.Import(old.lines(), ids, old.path()));
  SHOAL_ASSIGN_OR_RETURN(Tensor remapping, old_ids.Find(now.lines().Rows(first, end),
                                                        Tensor::Scalar(kNotInOldVocabulary)));
  const int64_t present =
      remapping.size() - std::ranges::count(remapping.values<int64_t>(), kNotInOldVocabulary);
  context.SetOutput(0, std::move(remapping));
  context.SetOutput(1, IndexTensor(DType::kInt32, {}, {&present, 1}));
  return OkStatus();
}

Status RemappedMatrixShape(ShapeContext& context) {
  const int64_t rows = context.attrs()["num_rows"].AsInt();
  const int64_t columns = context.attrs()["num_cols"].AsInt();
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 0, "ckpt_path"));
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 1, "old_tensor_name"));
  if (!context.input(2).CouldBe({rows})) {
    return InvalidArgument("row_remapping is ", context.input(2), ", but num_rows is ", rows);
  }
  if (!context.input(3).CouldBe({columns}) && !context.input(3).CouldBe({0})) {
    return InvalidArgument("col_remapping is ", context.input(3), ", but num_cols is ", columns);
  }
  context.set_output(0, {rows, columns});
  return OkStatus();
}

// A copy of `remapping`, whose elements are below `limit`. A negative one is missing.
Result<CountedVector<int64_t>> CheckedRemapping(const Tensor& remapping, int64_t limit,
                                                std::string_view what) {
  const std::span<const int64_t> given = remapping.values<int64_t>();
  CountedVector<int64_t> ids(given.begin(), given.end());
  const auto beyond = std::ranges::find_if(ids, [&](int64_t id) { return id >= limit; });
  if (beyond == ids.end()) return ids;
  return InvalidArgument("the remapping names ", what, " ", *beyond, ", but the saved matrix has ",
                         limit);
}

// Fills the cells of `result` that have an old row and an old column, a block of old rows at a
// time.
Status CopySavedCells(const StoredCheckpoint& checkpoint, const std::string& name,
                      const SavedRows& saved, std::span<const int64_t> rows,
                      std::span<const int64_t> columns, int64_t block, Tensor& result) {
  const int64_t old_rows = saved.shape.dim(0);
  const int64_t old_columns = saved.shape.dim(1);
  const ModShards order = {old_rows, std::max<int64_t>(saved.mod_shards, 1)};
  CountedVector<std::pair<int64_t, int64_t>> moves;
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    if (rows[row] >= 0) moves.emplace_back(order.PositionOf(rows[row]), row);
  }
  std::ranges::sort(moves);
  for (auto move = moves.begin(); move != moves.end();) {
    const Extent extent = {move->first, std::min(block, moves.back().first + 1 - move->first)};
    const TensorToRestore wanted = {
        name, {SliceSpec{saved.shape, {extent, {0, old_columns}}}}, DType::kFloat32};
    SHOAL_ASSIGN_OR_RETURN(const auto read, RestoreTensors(checkpoint, {&wanted, 1}));
    for (; move != moves.end() && move->first < extent.end(); ++move) {
      const float* from = read[0].data<float>() + (move->first - extent.start) * old_columns;
      float* to = result.mutable_data<float>() + move->second * std::ssize(columns);
      for (size_t i = 0; i < columns.size(); ++i) {
        if (columns[i] >= 0) to[i] = from[columns[i]];
      }
    }
  }
  return OkStatus();
}

// The other cells take `fresh`, in order.
Status FillMissingCells(std::span<const int64_t> rows, std::span<const int64_t> columns,
                        std::span<const float> fresh, Tensor& result) {
  size_t needed = 0;
  float* cell = result.mutable_data<float>();
  for (const int64_t row : rows) {
    for (const int64_t column : columns) {
      if ((row < 0 || column < 0) && needed++ < fresh.size()) *cell = fresh[needed - 1];
      ++cell;
    }
  }
  if (needed == fresh.size()) return OkStatus();
  return InvalidArgument("initializing_values has ", fresh.size(), " elements, but ", needed,
                         " are missing from the saved matrix");
}

Status LoadAndRemapMatrix(KernelContext& context) {
  constexpr int64_t kCellsPerBlock = 16 << 20;
  SHOAL_ASSIGN_OR_RETURN(const auto checkpoint,
                         StoredCheckpoint::Open(context.input(0).scalar<std::string_view>()));
  const auto name = context.input(1).scalar<std::string>();
  const std::optional<SavedRows> saved = FindSavedRows(checkpoint.index(), name);
  if (!saved)
    return NotFound("the checkpoint '", checkpoint.prefix(), "' has no matrix '", name, "'");
  Tensor& result = context.Allocate();
  const Shape& shape = saved->shape;
  const bool keeps_columns = context.input(3).size() == 0;
  if (shape.rank() != 2 || (keeps_columns && shape.dim(1) != result.dim(1))) {
    return InvalidArgument("'", name, "' in the checkpoint has the shape ", shape,
                           ", which cannot be remapped to ", result.shape());
  }
  SHOAL_ASSIGN_OR_RETURN(const auto rows, CheckedRemapping(context.input(2), shape.dim(0), "row"));
  SHOAL_ASSIGN_OR_RETURN(auto columns, CheckedRemapping(context.input(3), shape.dim(1), "column"));
  if (keeps_columns) {
    columns.resize(shape.dim(1));
    std::iota(columns.begin(), columns.end(), 0);
  }
  SHOAL_RETURN_IF_ERROR(FillMissingCells(rows, columns, context.input(4).values<float>(), result));
  const int64_t limit = context.attrs()["max_rows_in_memory"].AsInt();
  const int64_t block = limit > 0 ? limit : 1 + kCellsPerBlock / std::max<int64_t>(shape.dim(1), 1);
  return CopySavedCells(checkpoint, name, *saved, rows, columns, block, result);
}

}  // namespace

void DefineVocabularyOps(OpRegistry& ops) {
  ops.Define("InitializeTableFromTextFileV2",
             "Fills a table with an entry for each line of a file.")
      .In("table_handle", DType::kResource)
      .In("filename", DType::kString)
      .Attr("key_index", AttrKind::kInt)
      .Attr("value_index", AttrKind::kInt)
      .Attr("vocab_size", VocabularyFile::kAllLines)
      .Attr("delimiter", "\t")
      .Attr("offset", 0)
      .Stateful()
      .WaitsForFiles()
      .Shape(TextFileShape)
      .Cpu(FillTableFromFile);
  ops.Define("GenerateVocabRemapping", "The old id, or -1, of each word of a new vocabulary.")
      .In("new_vocab_file", DType::kString)
      .In("old_vocab_file", DType::kString)
      .Out("remapping", DType::kInt64)
      .Out("num_present", DType::kInt32)
      .CountAttr("new_vocab_offset", 0)
      .CountAttr("num_new_vocab", 0)
      .Attr("old_vocab_size", VocabularyFile::kAllLines)
      .Stateful()
      .WaitsForFiles()
      .Shape(VocabRemappingShape)
      .Cpu(GenerateVocabRemapping);
  ops.Define("LoadAndRemapMatrix", "A checkpoint's matrix, with its rows and columns rearranged.")
      .In("ckpt_path", DType::kString)
      .In("old_tensor_name", DType::kString)
      .In("row_remapping", DType::kInt64)
      .In("col_remapping", DType::kInt64)
      .In("initializing_values", DType::kFloat32)
      .Out("output_matrix", DType::kFloat32)
      .CountAttr("num_rows", 0)
      .CountAttr("num_cols", 1)
      .Attr("max_rows_in_memory", -1)
      .Stateful()
      .WaitsForFiles()
      .Shape(RemappedMatrixShape)
      .Cpu(LoadAndRemapMatrix);
}

}  // namespace shoal
