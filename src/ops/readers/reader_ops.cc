// The ops that create and use the readers which take their files from a queue.

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "kernel/array_shapes.h"
#include "kernel/op_registry.h"
#include "ops/readers/families.h"
#include "ops/readers/reader.h"
#include "ops/support/handle_kernel.h"

namespace shoal {
namespace {

using ReaderKind = ReaderFormat::Kind;

Result<ReaderFormat> FormatFromAttrs(ReaderKind kind, const Attrs& attrs) {
  ReaderFormat format = {kind};
  if (kind == ReaderKind::kTextLine) {
    format.header_lines = attrs["skip_header_lines"].AsInt();
    if (format.header_lines < 0 || format.header_lines > INT32_MAX) {
      return InvalidArgument("skip_header_lines cannot be ", format.header_lines);
    }
  } else if (kind == ReaderKind::kTfRecord) {
    SHOAL_ASSIGN_OR_RETURN(format.compression,
                           ParseCompression(attrs["compression_type"].AsString()));
  } else if (kind == ReaderKind::kFixedLength) {
    SHOAL_ASSIGN_OR_RETURN(format.compression, ParseCompression(attrs["encoding"].AsString()));
    format.layout = {attrs["header_bytes"].AsInt(), attrs["record_bytes"].AsInt(),
                     attrs["footer_bytes"].AsInt(), attrs["hop_bytes"].AsInt(), Code::kOk};
    SHOAL_RETURN_IF_ERROR(format.layout.Check());
  }
  return format;
}

template <ReaderKind kKind>
class ReaderHandle final : public HandleKernel {
 public:
  explicit ReaderHandle(const KernelNode& /*node*/) {}

 private:
  Result<std::shared_ptr<Resource>> Open(const KernelNode& node) const override {
    SHOAL_ASSIGN_OR_RETURN(const ReaderFormat format, FormatFromAttrs(kKind, node.attrs));
    SHOAL_ASSIGN_OR_RETURN(const ResourceKey key, node.KeyFromAttrs(ReaderResource::kKind));
    return StoreOf(node).FindOrCreate(key,
                                      [&] { return std::make_shared<ReaderResource>(format); });
  }
};

Status ReadFromQueue(KernelContext& context, std::optional<int64_t> limit) {
  SHOAL_ASSIGN_OR_RETURN(ReaderResource * reader, context.InputResource<ReaderResource>(0));
  SHOAL_ASSIGN_OR_RETURN(QueueResource * names, context.InputResource<QueueResource>(1));
  if (names->spec().dtypes != std::vector{DType::kString}) {
    return InvalidArgument("a reader's queue must hold strings, not (",
                           StrJoin(names->spec().dtypes), ")");
  }
  return reader->Read(context, *names, limit);
}

Status ReadOneRecord(KernelContext& context) { return ReadFromQueue(context, std::nullopt); }

Status ReadRecordsShape(ShapeContext& context) {
  context.set_output(0, {kUnknownDim});
  context.set_output(1, {kUnknownDim});
  return KnownSize(context, 2, "num_records").status();
}

Status ReadRecords(KernelContext& context) {
  const int64_t limit = context.input(2).scalar<int64_t>();
  if (limit > 0) return ReadFromQueue(context, limit);
  for (int i = 0; i < 2; ++i) context.Allocate(i, {0});
  return OkStatus();
}

template <int64_t ReaderResource::Progress::*kCount>
Status CountOfReader(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const ReaderResource* reader, context.InputResource<ReaderResource>(0));
  context.SetOutput(0, Tensor::Scalar(reader->progress().*kCount));
  return OkStatus();
}

Status ResetReader(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(ReaderResource * reader, context.InputResource<ReaderResource>(0));
  reader->Reset({});
  return OkStatus();
}

// The fields of a reader's state, as a protocol buffer.
enum ReaderStateField : uint8_t { kFilesStarted = 1, kFilesFinished = 2, kRecordsProduced = 3 };

Result<ReaderResource*> ReaderBetweenFiles(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(ReaderResource * reader, context.InputResource<ReaderResource>(0));
  if (reader->format().has_one_record()) return reader;
  return Unimplemented("only a reader of whole files, or of names, has a state that can be saved");
}

Status SerializeReader(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const ReaderResource* reader, ReaderBetweenFiles(context));
  const ReaderResource::Progress progress = reader->progress();
  std::string state;
  protozero::pbf_writer writer(state);
  if (progress.files != 0) {
    writer.add_int64(kFilesStarted, progress.files);
    writer.add_int64(kFilesFinished, progress.files);
  }
  if (progress.records != 0) writer.add_int64(kRecordsProduced, progress.records);
  context.SetOutput(0, Tensor::Scalar(state));
  return OkStatus();
}

Status RestoreReader(KernelContext& context) try {
  SHOAL_ASSIGN_OR_RETURN(ReaderResource * reader, ReaderBetweenFiles(context));
  const auto state = context.input(1).scalar<std::string>();
  ReaderResource::Progress progress;
  for (protozero::pbf_reader fields(state); fields.next();) {
    if (fields.tag() > kRecordsProduced) {
      fields.skip();  // TensorFlow adds the name of the last file.
      continue;
    }
    if (fields.wire_type() != protozero::pbf_wire_type::varint) {
      return InvalidArgument("this is no reader's state");
    }
    const int64_t count = fields.get_int64();
    if (count < 0 || count > INT64_MAX / 2)
      return InvalidArgument("a reader cannot have counted ", count);
    (fields.tag() == kRecordsProduced ? progress.records : progress.files) = count;
  }
  reader->Reset(progress);
  return OkStatus();
} catch (const protozero::exception&) {
  return InvalidArgument("this is no reader's state");
}

template <ReaderKind kKind>
OpBuilder MakingReader(OpBuilder op) {
  return op.Out("reader_handle", DType::kResource)
      .Attr("container", "")
      .Attr("shared_name", "")
      .Stateful()
      .Shape(ScalarOutputs)
      .Cpu<ReaderHandle<kKind>>()
      .ConstantCost();
}

OpBuilder OnReader(OpBuilder op) {
  return op.In("reader_handle", DType::kResource).Stateful().Shape(ScalarOutputs);
}

OpBuilder ReadingRecords(OpBuilder op) {
  return OnReader(op).In("queue_handle", DType::kResource).MovesElements();
}

int64_t ReadRecordsCost(const KernelContext& context) { return BoundedProduct(context.input(2)); }

}  // namespace

void DefineReaderOps(OpRegistry& ops) {
  MakingReader<ReaderKind::kIdentity>(
      ops.Define("IdentityReaderV2", "A reader whose records are the names themselves."));
  MakingReader<ReaderKind::kWholeFile>(
      ops.Define("WholeFileReaderV2", "A reader with a record for each file."));
  MakingReader<ReaderKind::kTextLine>(
      ops.Define("TextLineReaderV2", "A reader with a record for each line."))
      .Attr("skip_header_lines", 0);
  MakingReader<ReaderKind::kTfRecord>(ops.Define("TFRecordReaderV2", "A reader of TFRecord files."))
      .Attr("compression_type", "");
  MakingReader<ReaderKind::kFixedLength>(
      ops.Define("FixedLengthRecordReaderV2", "A reader of records of one size."))
      .Attr("header_bytes", 0)
      .Attr("record_bytes", AttrKind::kInt)
      .Attr("footer_bytes", 0)
      .Attr("hop_bytes", 0)
      .Attr("encoding", "");

  ReadingRecords(ops.Define("ReaderReadV2", "The next record, waiting for a file if need be."))
      .Out("key", DType::kString)
      .Out("value", DType::kString)
      .Cpu(ReadOneRecord)
      .ConstantCost()
      .KernelChecksShapes();
  ReadingRecords(ops.Define("ReaderReadUpToV2", "The next `num_records`, or the rest of the file."))
      .In("num_records", DType::kInt64)
      .Out("keys", DType::kString)
      .Out("values", DType::kString)
      .Shape(ReadRecordsShape)
      .Cpu(ReadRecords)
      .Cost(ReadRecordsCost);
  OnReader(ops.Define("ReaderNumRecordsProducedV2", "How many records a reader has given."))
      .Out("records_produced", DType::kInt64)
      .Cpu(CountOfReader<&ReaderResource::Progress::records>);
  OnReader(ops.Define("ReaderNumWorkUnitsCompletedV2", "How many files a reader has finished."))
      .Out("units_completed", DType::kInt64)
      .Cpu(CountOfReader<&ReaderResource::Progress::files>);
  OnReader(ops.Define("ReaderResetV2", "Makes a reader as good as new.")).Cpu(ResetReader);
  OnReader(ops.Define("ReaderSerializeStateV2", "A reader's counts, as a string."))
      .Out("state", DType::kString)
      .Cpu(SerializeReader);
  OnReader(ops.Define("ReaderRestoreStateV2", "Gives a reader the counts that were serialized."))
      .In("state", DType::kString)
      .Cpu(RestoreReader);
}

}  // namespace shoal
