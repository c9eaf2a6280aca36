// Ops that split strings into a sparse matrix of pieces.

#include <absl/container/inlined_vector.h>

#include <array>
#include <cstring>

#include "base/counted_allocator.h"
#include "kernel/array_shapes.h"
#include "kernel/op_registry.h"
#include "ops/strings/each_string.h"
#include "ops/strings/families.h"
#include "ops/strings/sparse_rows.h"
#include "ops/support/parse_number.h"

namespace shoal {
namespace {

Status SplitStringsShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(InputOfRank(context, 0, 1, "the strings to split").status());
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 1, "the separator"));
  return SparseRowsShape(context);
}

// split(text, emit) calls emit(piece) for each piece. It runs once to count, and once to write.
template <typename Split>
Status SplitEach(KernelContext& context, const Split& split) {
  const Tensor& input = context.input(0);
  const TensorString* texts = input.data<TensorString>();
  const int64_t grain = GrainOfStrings(input, 8);
  absl::InlinedVector<int64_t, 2, CountedAllocator<int64_t>> starts(input.size() + 1);
  ParallelFor(input.size(), grain, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      int64_t count = 0;
      split(texts[row].view(), [&](std::string_view) { ++count; });
      starts[row + 1] = count;
    }
  });
  const SparseRows rows(context, starts);
  ParallelFor(input.size(), grain, [&](int64_t begin, int64_t end) {
    rows.WriteIndices(begin, end);
    PieceWriter out(rows.values(), input);
    int64_t next = starts[begin];
    for (int64_t row = begin; row < end; ++row) {
      split(texts[row].view(), [&](std::string_view piece) { out.Set(next++, piece); });
    }
  });
  return OkStatus();
}

Status SplitAtAnyOf(KernelContext& context) {
  const auto delimiters = context.input(1).scalar<std::string_view>();
  if (delimiters.empty()) {
    return SplitEach(context, [](std::string_view text, const auto& emit) {
      for (const char& c : text) emit({&c, 1});
    });
  }
  std::array<bool, 256> is_delimiter = {};
  for (const unsigned char c : delimiters) is_delimiter[c] = true;
  const bool keeps_empty = !context.attrs()["skip_empty"].AsBool();
  return SplitEach(context, [&](std::string_view text, const auto& emit) {
    const char* start = text.data();
    const char* const end = start + text.size();
    for (const char* next = start; next != end; ++next) {
      if (!is_delimiter[static_cast<unsigned char>(*next)]) continue;
      if (keeps_empty || next != start) emit({start, next});
      start = next + 1;
    }
    if (start != end || (keeps_empty && !text.empty())) emit({start, end});
  });
}

std::string_view AfterSpace(std::string_view text) {
  return {std::ranges::find_if_not(text, IsAsciiSpace), text.end()};
}

// Unlike string_view::find, memmem takes linear time.
size_t FindSeparator(std::string_view text, std::string_view separator) {
  if (separator.size() == 1) return text.find(separator[0]);
  const void* found = memmem(text.data(), text.size(), separator.data(), separator.size());
  return found == nullptr ? std::string_view::npos : static_cast<const char*>(found) - text.data();
}

Status SplitAtSeparator(KernelContext& context) {
  const auto separator = context.input(1).scalar<std::string_view>();
  // A negative limit is never reached.
  const int64_t limit = context.attrs()["maxsplit"].AsInt();
  if (separator.empty()) {
    return SplitEach(context, [&](std::string_view text, const auto& emit) {
      if (limit == 0) return emit(text);
      text = AfterSpace(text);
      for (int64_t cuts = 1; !text.empty(); ++cuts) {
        const std::string_view word(text.begin(), std::ranges::find_if(text, IsAsciiSpace));
        emit(word);
        text = AfterSpace(text.substr(word.size()));
        if (cuts == limit) return emit(text);
      }
    });
  }
  return SplitEach(context, [&](std::string_view text, const auto& emit) {
    for (int64_t cuts = 0; cuts != limit; ++cuts) {
      const size_t found = FindSeparator(text, separator);
      if (found == std::string_view::npos) break;
      emit(text.substr(0, found));
      text.remove_prefix(found + separator.size());
    }
    emit(text);
  });
}

// Every byte may become a piece with two indices.
int64_t SplitStringsCost(const KernelContext& context) {
  return CostOfStrings(context.input(0).size(), 4);
}

OpBuilder Splitting(OpBuilder op, std::string_view separator) {
  return op.In("input", DType::kString)
      .In(separator, DType::kString)
      .Out("indices", DType::kInt64)
      .Out("values", DType::kString)
      .Out("shape", DType::kInt64)
      .Shape(SplitStringsShape)
      .Cost(SplitStringsCost);
}

}  // namespace

void DefineSplitOps(OpRegistry& ops) {
  Splitting(ops.Define("StringSplit", "Cuts strings at any of some bytes; with none, into bytes."),
            "delimiter")
      .Attr("skip_empty", true)
      .Cpu(SplitAtAnyOf);
  Splitting(ops.Define("StringSplitV2", "Cuts strings at a separator; with none, at white space."),
            "sep")
      .Attr("maxsplit", -1)
      .Cpu(SplitAtSeparator);
}

}  // namespace shoal
