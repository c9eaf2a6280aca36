#include <algorithm>
#include <cstring>

#include "base/counted_allocator.h"
#include "base/parallel_for.h"
#include "io/compression.h"
#include "kernel/op_registry.h"
#include "ops/parsing/families.h"
#include "ops/parsing/records.h"

namespace shoal {
namespace {

constexpr TypeSet kPaddedRawTypes =
    kFloatTypes | kSignedTypes | TypeSet{DType::kUInt8, DType::kUInt16};
constexpr TypeSet kRawTypes = kPaddedRawTypes | TypeSet{DType::kComplex64, DType::kBool};

// Makes a row of `bytes` bytes of each string, which is cut or padded with zeros to that.
Status DecodeRows(KernelContext& context, size_t bytes) {
  const Tensor& input = context.input(0);
  const DType dtype = context.attrs()["out_type"].AsType();
  const size_t width = SizeOf(dtype);
  if (bytes % width != 0) {
    return InvalidArgument("a length of ", bytes, " bytes is not a multiple of ", width,
                           ", the size of ", dtype);
  }
  Shape shape = input.shape();
  shape.Append(static_cast<int64_t>(bytes / width));
  char* const rows = context.Allocate(0, shape).mutable_data<char>();
  const size_t word = dtype == DType::kComplex64 ? width / 2 : width;
  const bool swaps = !context.attrs()["little_endian"].AsBool() && word > 1;
  const std::span<const TensorString> strings = input.strings();
  if (bytes == 0) return OkStatus();
  ParallelFor(input.size(), RecordsPerRange(input), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      char* const row = rows + i * bytes;
      const size_t copied = strings[i].view().copy(row, bytes);
      std::memset(row + copied, 0, bytes - copied);
      for (size_t at = 0; swaps && at < bytes; at += word) std::reverse(row + at, row + at + word);
      for (size_t at = 0; dtype == DType::kBool && at < bytes; ++at) row[at] = row[at] != 0 ? 1 : 0;
    }
  });
  return OkStatus();
}

Status DecodeRawShape(ShapeContext& context) {
  context.set_output(0, context.input(0).Concat({kUnknownDim}));
  return OkStatus();
}

Status DecodeRaw(KernelContext& context) {
  const std::span<const TensorString> strings = context.input(0).strings();
  const size_t bytes = strings.empty() ? 0 : strings[0].size();
  for (size_t i = 1; i < strings.size(); ++i) {
    if (strings[i].size() != bytes) {
      return InvalidArgument("record ", i, " has ", strings[i].size(), " bytes, but the first has ",
                             bytes, ": all must be of the same size");
    }
  }
  return DecodeRows(context, bytes);
}

Status DecodePaddedRawShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(InputOfRank(context, 1, 0, "fixed_length").status());
  int64_t count = kUnknownDim;
  if (const Tensor* length = context.value(1)) {
    const int32_t bytes = length->scalar<int32_t>();
    if (bytes <= 0) return InvalidArgument("fixed_length must be greater than zero, not ", bytes);
    count = bytes / static_cast<int64_t>(SizeOf(context.attrs()["out_type"].AsType()));
  }
  context.set_output(0, context.input(0).Concat({count}));
  return OkStatus();
}

Status DecodePaddedRaw(KernelContext& context) {
  return DecodeRows(context, context.input(1).scalar<int32_t>());
}

Status DecodeCompressed(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const Compression compression,
                         ParseCompression(context.attrs()["compression_type"].AsString()));
  const std::span<const TensorString> strings = context.input(0).strings();
  StringWriter writer(context.Allocate());
  CountedVector<char> bytes;
  for (int64_t i = 0; i < std::ssize(strings); ++i) {
    SHOAL_ASSIGN_OR_RETURN(
        const auto input,
        Decompressed(StreamOfBytes(StrCat("record ", i), strings[i]), compression));
    size_t size = 0;
    for (size_t count = 1; count > 0; size += count) {
      if (size == bytes.size()) bytes.resize(2 * size + 4096);
      SHOAL_ASSIGN_OR_RETURN(count, input->Read(std::span(bytes).subspan(size)));
    }
    writer.Set(i, {bytes.data(), size});
  }
  return OkStatus();
}

// A small input may make a large output.
int64_t ExpandingCost(const KernelContext& context) { return context.input(0).size() << 16; }

}  // namespace

void DefineDecodeOps(OpRegistry& ops) {
  ops.Define("DecodeRaw", "Reads the bytes of each string as a vector of numbers.")
      .In("bytes", DType::kString)
      .Out("output", "out_type")
      .TypeAttr("out_type", kRawTypes)
      .Attr("little_endian", true)
      .Shape(DecodeRawShape)
      .Cpu(DecodeRaw);
  ops.Define("DecodePaddedRaw", "Like DecodeRaw, for strings cut or padded to `fixed_length`.")
      .In("input_bytes", DType::kString)
      .In("fixed_length", DType::kInt32)
      .Out("output", "out_type")
      .TypeAttr("out_type", kPaddedRawTypes)
      .Attr("little_endian", true)
      .Shape(DecodePaddedRawShape)
      .Cost(ExpandingCost)
      .Cpu(DecodePaddedRaw);
  ops.Define("DecodeCompressed", "Decompresses each string.")
      .In("bytes", DType::kString)
      .Out("output", DType::kString)
      .Attr("compression_type", "")
      .Shape(SameAsInput)
      .Cost(ExpandingCost)
      .Cpu(DecodeCompressed);
}

}  // namespace shoal
