#include <absl/container/inlined_vector.h>

#include "base/guarded.h"
#include "base/parallel_for.h"
#include "kernel/op_registry.h"
#include "ops/parsing/csv_decoder.h"
#include "ops/parsing/families.h"
#include "ops/parsing/records.h"

namespace shoal {
namespace {

Status DecodeCsvShape(ShapeContext& context) {
  for (int i = 0; i < context.num_outputs(); ++i) {
    SHOAL_RETURN_IF_ERROR(CheckCsvDefault(context.input(1 + i), i));
    context.set_output(i, context.input(0));
  }
  return OkStatus();
}

class DecodeCsvKernel final : public Kernel {
 public:
  explicit DecodeCsvKernel(const KernelNode& node)
      : decoder_({.delimiter = node.attrs["field_delim"].AsString(),
                  .has_quotes = node.attrs["use_quote_delim"].AsBool(),
                  .na_value = node.attrs["na_value"].AsString(),
                  .selected = node.attrs["select_cols"].AsInts()},
                 node.types.outputs.size()) {}

  Status Compute(KernelContext& context) override {
    const Tensor& records = context.input(0);
    absl::InlinedVector<CsvColumn, 64> columns;
    for (int i = 0; i < context.num_outputs(); ++i) {
      const Tensor& fallback = context.input(1 + i);
      if (fallback.rank() > 1 || fallback.size() > 1) return CheckCsvDefault(fallback.shape(), i);
      columns.push_back({&fallback, &context.Allocate(i, records.shape())});
    }
    Guarded<std::optional<CsvFailure>> earliest;
    ParallelFor(records.size(), RecordsPerRange(records), [&](int64_t begin, int64_t end) {
      std::optional<CsvFailure> failure = decoder_.Decode(records, begin, end, columns);
      if (!failure) return;
      auto known = earliest.Lock();
      if (!*known || failure->record < (*known)->record) *known = std::move(failure);
    });
    if (const auto failure = earliest.Lock(); failure->has_value()) {
      return InvalidArgument("record ", (*failure)->record, ": ", (*failure)->cause);
    }
    for (const CsvColumn& column : columns) RetainIfViewed(*column.output, records);
    return OkStatus();
  }

 private:
  const CsvDecoder decoder_;
};

}  // namespace

void DefineCsvOps(OpRegistry& ops) {
  ops.Define("DecodeCSV", "Turns lines of delimited text into one tensor for each column.")
      .In("records", DType::kString)
      .In("record_defaults", TypeList("OUT_TYPE"))
      .Out("output", TypeList("OUT_TYPE"))
      .TypeListAttr("OUT_TYPE", 1, kCsvTypes)
      .Attr("field_delim", ",")
      .Attr("use_quote_delim", true)
      .Attr("na_value", "")
      .Attr("select_cols", std::vector<int64_t>())
      .Shape(DecodeCsvShape)
      .KernelChecksShapes()
      .Cost([](const KernelContext& context) { return 4 * context.input(0).size(); })
      .Cpu<DecodeCsvKernel>();
}

}  // namespace shoal
