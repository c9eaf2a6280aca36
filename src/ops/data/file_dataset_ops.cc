#include <algorithm>

#include "data/sources/files.h"
#include "io/fixed_length_reader.h"
#include "io/records.h"
#include "io/text_readers.h"
#include "ops/data/dataset_op.h"
#include "ops/data/families.h"
#include "ops/parsing/csv_decoder.h"
#include "ops/parsing/records.h"

namespace shoal::data {
namespace {

using OpenedFile = Result<std::unique_ptr<FileElements>>;

// `compression_input` is -1 for an op that has none. The buffer size is checked but not used.
FileSet FilesOf(const KernelContext& context, int compression_input, int buffer_input) {
  const Tensor& paths = context.input(0);
  if (paths.rank() > 1) {
    throw Error(InvalidArgument("filenames must be a scalar or a vector, not ", paths.shape()));
  }
  if (const int64_t size = IntegerInput(context, buffer_input, "buffer_size"); size < 0) {
    throw Error(InvalidArgument("buffer_size must be >= 0, not ", size));
  }
  FileSet files{.policy = context.node().scope->files};
  for (const TensorString& path : paths.strings()) files.paths.push_back(path.str());
  if (compression_input >= 0) {
    const std::string name = StringInput(context, compression_input, "compression_type");
    files.compression = ParseCompression(name).ValueOrThrow();
  }
  return files;
}

std::vector<int64_t> IntegersInput(const KernelContext& context, int index) {
  if (index >= context.num_inputs()) return {};
  const std::span<const int64_t> values = context.input(index).values<int64_t>();
  return {values.begin(), values.end()};
}

DatasetPtr MakeTextLines(KernelContext& context) {
  FileSet files = FilesOf(context, 1, 2);
  files.open = [](size_t, std::unique_ptr<InputStream> input) -> OpenedFile {
    return ItemsOf(std::make_unique<LineReader>(std::move(input)), "line");
  };
  return FromFiles(std::move(files));
}

DatasetPtr MakeTfRecords(KernelContext& context) {
  FileSet files = FilesOf(context, 1, 2);
  const std::vector<int64_t> offsets = IntegersInput(context, 3);
  if (!offsets.empty() && (offsets.size() != files.paths.size() || std::ranges::min(offsets) < 0)) {
    throw Error(InvalidArgument("byte_offsets must have one offset >= 0 for each file"));
  }
  files.open = [offsets](size_t index, std::unique_ptr<InputStream> input) -> OpenedFile {
    auto reader = std::make_unique<RecordReader>(std::move(input));
    if (!offsets.empty()) SHOAL_RETURN_IF_ERROR(reader->Skip(offsets[index]).status());
    return ItemsOf(std::move(reader), "record");
  };
  return FromFiles(std::move(files));
}

DatasetPtr MakeFixedLengthRecords(KernelContext& context) {
  FileSet files = FilesOf(context, context.num_inputs() > 5 ? 5 : -1, 4);
  const FixedLengthReader::Layout layout{.header_bytes = IntegerInput(context, 1, "header_bytes"),
                                         .record_bytes = IntegerInput(context, 2, "record_bytes"),
                                         .footer_bytes = IntegerInput(context, 3, "footer_bytes"),
                                         .leftover = files.compression == Compression::kNone
                                                         ? Code::kInvalidArgument
                                                         : Code::kDataLoss};
  layout.Check().ThrowIfError();
  files.open = [layout](size_t, std::unique_ptr<InputStream> input) -> OpenedFile {
    return ItemsOf(std::make_unique<FixedLengthReader>(std::move(input), layout), "record");
  };
  return FromFiles(std::move(files));
}

struct CsvTable {
  CsvFormat format;
  CsvDecoder decoder;
  std::vector<Tensor> defaults;
  bool has_header;
};

class CsvRows final : public FileElements {
 public:
  CsvRows(std::shared_ptr<const CsvTable> table, std::unique_ptr<InputStream> input)
      : table_(std::move(table)),
        reader_(std::move(input), table_->format.delimiter[0], table_->format.has_quotes),
        file_(std::make_shared<SourceFile>(SourceFile{reader_.name(), "record"})) {}

  Status Read(std::vector<Result<Run>>& entries) override {
    if (table_->has_header && reader_.count() == 0) {
      SHOAL_ASSIGN_OR_RETURN(const auto header, reader_.Next());
      if (!header) return InvalidArgument("'", reader_.name(), "' is empty, so it has no header");
    }
    const int64_t first_number = reader_.count() + 1;
    int64_t line = reader_.next_line();
    SHOAL_ASSIGN_OR_RETURN(const Tensor records, reader_.NextRun());
    std::vector<Tensor> outputs;
    std::vector<CsvColumn> columns;
    outputs.reserve(table_->defaults.size());
    for (const Tensor& fallback : table_->defaults) {
      columns.push_back({&fallback, &outputs.emplace_back(fallback.dtype(), records.shape())});
    }
    std::vector<CsvFailure> failures;
    for (int64_t begin = 0;; begin = failures.back().record + 1) {
      auto failure = table_->decoder.Decode(records, begin, records.size(), columns);
      if (!failure) break;
      failures.push_back(*std::move(failure));
    }
    if (records.size() == 0) return OkStatus();
    std::vector<Column> stacked;
    for (Tensor& output : outputs) {
      RetainIfViewed(output, records);
      stacked.push_back(Column::Stacked(std::move(output)));
    }
    const Run rows(std::move(stacked), records.size(), {file_, first_number});
    int64_t next = 0;
    for (const auto& [record, cause] : failures) {
      if (record > next) entries.emplace_back(rows.Slice(next, record - next));
      for (; next < record; ++next) line += CsvRecordReader::LinesIn(records.strings()[next]);
      entries.emplace_back(InvalidArgument("line ", line, " of '", reader_.name(), "': ", cause));
      line += CsvRecordReader::LinesIn(records.strings()[next++]);
    }
    if (next < rows.size()) entries.emplace_back(rows.Slice(next, rows.size() - next));
    return OkStatus();
  }

 private:
  const std::shared_ptr<const CsvTable> table_;
  CsvRecordReader reader_;
  const std::shared_ptr<const SourceFile> file_;
};

DatasetPtr MakeCsvRows(KernelContext& context) {
  constexpr int kFirstDefault = 8;
  FileSet files = FilesOf(context, 1, 2);
  const int width = static_cast<int>(context.attrs()["output_types"].list_size());
  const CsvFormat format{.delimiter = StringInput(context, 4, "field_delim"),
                         .has_quotes = BoolInput(context, 5, "use_quote_delim"),
                         .na_value = StringInput(context, 6, "na_value"),
                         .selected = IntegersInput(context, 7),
                         .excluded = IntegersInput(context, kFirstDefault + width),
                         .empty_record_has_field = true};
  for (int i = 0; i < width; ++i) {
    CheckCsvDefault(context.input(kFirstDefault + i).shape(), i).ThrowIfError();
  }
  const auto table = std::make_shared<const CsvTable>(
      CsvTable{format, CsvDecoder(format, width), KeepInputs(context, kFirstDefault, width),
               BoolInput(context, 3, "header")});
  files.open = [table](size_t, std::unique_ptr<InputStream> input) -> OpenedFile {
    return std::make_unique<CsvRows>(table, std::move(input));
  };
  return FromFiles(std::move(files));
}

OpBuilder DefineFileDataset(OpRegistry& ops, std::string name, std::string_view doc) {
  return DefineDataset(ops, std::move(name), doc)
      .In("filenames", DType::kString)
      .In("compression_type", DType::kString)
      .In("buffer_size", DType::kInt64);
}

OpBuilder DefineTfRecordDataset(OpRegistry& ops, std::string name) {
  return WithMetadata(DefineFileDataset(ops, std::move(name), "The records of TFRecord files."))
      .Cpu(DatasetKernel<MakeTfRecords>);
}

OpBuilder DefineFixedLengthDataset(OpRegistry& ops, std::string name) {
  return WithMetadata(
             DefineDataset(ops, std::move(name), "The records, all of one size, of files."))
      .In("filenames", DType::kString)
      .In("header_bytes", DType::kInt64)
      .In("record_bytes", DType::kInt64)
      .In("footer_bytes", DType::kInt64)
      .In("buffer_size", DType::kInt64)
      .Cpu(DatasetKernel<MakeFixedLengthRecords>);
}

OpBuilder DefineCsvDataset(OpRegistry& ops, std::string name) {
  return DefineFileDataset(ops, std::move(name), "The rows of CSV files, with a scalar per column.")
      .In("header", DType::kBool)
      .In("field_delim", DType::kString)
      .In("use_quote_delim", DType::kBool)
      .In("na_value", DType::kString)
      .In("select_cols", DType::kInt64)
      .In("record_defaults", TypeList("output_types"))
      .TypeListAttr("output_types", 1, kCsvTypes)
      .Attr("output_shapes", AttrKind::kShapes)
      .Cpu(DatasetKernel<MakeCsvRows>);
}

}  // namespace

void DefineFileDatasetOps(OpRegistry& ops) {
  WithMetadata(DefineFileDataset(ops, "TextLineDataset", "The lines of text files."))
      .Cpu(DatasetKernel<MakeTextLines>);
  DefineTfRecordDataset(ops, "TFRecordDataset");
  DefineTfRecordDataset(ops, "TFRecordDatasetV2").In("byte_offsets", DType::kInt64);
  DefineFixedLengthDataset(ops, "FixedLengthRecordDataset");
  DefineFixedLengthDataset(ops, "FixedLengthRecordDatasetV2")
      .In("compression_type", DType::kString);
  DefineCsvDataset(ops, "CSVDataset");
  DefineCsvDataset(ops, "ExperimentalCSVDataset");
  DefineCsvDataset(ops, "CSVDatasetV2").In("exclude_cols", DType::kInt64);
}

}  // namespace shoal::data
