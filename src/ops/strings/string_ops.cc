// Ops that make or match strings.

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <string>

#include "kernel/array_shapes.h"
#include "kernel/op_registry.h"
#include "ops/strings/families.h"
#include "tensor/elements.h"
#include "tensor/string_arena.h"
#include "tensor/visit.h"

namespace shoal {
namespace {

template <typename... Values>
std::string Printf(const std::string& format, Values... values) {
  std::array<char, 64> brief;
  const size_t size = std::snprintf(brief.data(), brief.size(), format.c_str(), values...);
  if (size < brief.size()) return {brief.data(), size};
  std::string text(size, '\0');
  std::snprintf(text.data(), text.size() + 1, format.c_str(), values...);
  return text;
}

Status StringJoinShape(ShapeContext& context) {
  std::optional<PartialShape> shape;
  bool all_scalars = true;
  for (int i = 0; i < context.num_inputs(); ++i) {
    const PartialShape input = context.input(i);
    if (input.rank() == 0) continue;
    all_scalars = false;
    if (!input.has_rank()) continue;
    SHOAL_ASSIGN_OR_RETURN(
        shape, MergeShapes(shape.value_or(input), input, "inputs that are not scalars"));
  }
  context.set_output(0, shape.value_or(all_scalars ? PartialShape() : PartialShape::Unknown()));
  return OkStatus();
}

Status StringJoin(KernelContext& context) {
  const std::string& separator = context.attrs()["separator"].AsString();
  Tensor& result = context.Allocate();
  StringWriter out(result);
  const int count = context.num_inputs();
  for (int64_t at = 0; at < result.size() && count > 0; ++at) {
    const auto piece = [&](int i) {
      return context.input(i).data<TensorString>()[context.input(i).rank() == 0 ? 0 : at].view();
    };
    size_t size = (count - 1) * separator.size();
    for (int i = 0; i < count; ++i) size += piece(i).size();
    char* next = out.Resize(at, size);
    for (int i = 0; i < count; ++i) {
      if (i > 0) next = std::ranges::copy(separator, next).out;
      next = std::ranges::copy(piece(i), next).out;
    }
  }
  return OkStatus();
}

Status ShardedFilenameShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 0, "basename"));
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 1, "shard"));
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 2, "num_shards"));
  return ScalarOutputs(context);
}

Status ShardedFilename(KernelContext& context) {
  const std::string suffix = Printf("-%05d-of-%05d", context.input(1).scalar<int32_t>(),
                                    context.input(2).scalar<int32_t>());
  context.SetOutput(0, Tensor::Scalar(context.input(0).scalar<std::string>() + suffix));
  return OkStatus();
}

class StaticRegexFullMatch final : public Kernel {
 public:
  explicit StaticRegexFullMatch(const KernelNode& node)
      : pattern_(node.attrs["pattern"].AsString(), RE2::Quiet) {
    if (!pattern_.ok()) {
      throw Error(
          InvalidArgument("Invalid pattern '", pattern_.pattern(), "': ", pattern_.error()));
    }
  }

  Status Compute(KernelContext& context) override {
    bool* out = context.Allocate().mutable_data<bool>();
    for (const TensorString& text : context.input(0).strings()) {
      *out++ = RE2::FullMatch({text.data(), text.size()}, pattern_);
    }
    return OkStatus();
  }

 private:
  RE2 pattern_;
};

// The printf format for one number of type `dtype`, or for one part of a complex one.
Result<std::string> NumberFormat(const Attrs& attrs, DType dtype) {
  constexpr int64_t kMaxWidth = 1 << 20;
  const int64_t precision = attrs["precision"].AsInt();
  const int64_t width = attrs["width"].AsInt();
  const bool scientific = attrs["scientific"].AsBool();
  const bool shortest = attrs["shortest"].AsBool();
  const std::string& fill = attrs["fill"].AsString();
  const bool has_fraction = (kFloatTypes | kComplexTypes).Has(dtype);
  if (!has_fraction && (scientific || shortest || precision >= 0)) {
    return InvalidArgument("precision, scientific and shortest do not apply to ", dtype);
  }
  if (scientific && shortest) return InvalidArgument("choose scientific or shortest, not both");
  if (width > kMaxWidth || precision > kMaxWidth) {
    return InvalidArgument("width and precision must be at most ", kMaxWidth);
  }
  if (fill.size() > 1 || fill.find_first_not_of(" +-0#") != std::string::npos) {
    return InvalidArgument("fill must be one of ' ', '+', '-', '0' and '#', not '", fill, "'");
  }
  std::string format = "%" + fill;
  if (width > 0) format += StrCat(width);
  if (precision >= 0) format += StrCat('.', precision);
  if (!has_fraction) return format + (kUnsignedTypes.Has(dtype) ? "llu" : "lld");
  return format + (scientific ? 'e' : shortest ? 'g' : 'f');
}

Status AsString(KernelContext& context) {
  const Tensor& input = context.input(0);
  SHOAL_ASSIGN_OR_RETURN(const std::string format, NumberFormat(context.attrs(), input.dtype()));
  const bool is_bare = format == "%lld" || format == "%llu";
  StringWriter out(context.Allocate());
  int64_t next = 0;
  VisitType<kPlainTypes>(input.dtype(), [&]<typename T>() {
    for (const T& value : input.values<T>()) {
      if constexpr (std::is_same_v<T, bool>) {
        out.Set(next++, StrCat(value));
      } else if constexpr (std::is_same_v<T, Complex64>) {
        out.Set(next++, StrCat('(', Printf(format, double{value.real()}), ',',
                               Printf(format, double{value.imag()}), ')'));
      } else if constexpr (std::is_integral_v<T>) {
        // NOLINTNEXTLINE(google-runtime-int): the type that the format names.
        out.Set(next++,
                is_bare ? std::to_string(value) : Printf(format, static_cast<long long>(value)));
      } else {
        out.Set(next++, Printf(format, static_cast<double>(value)));
      }
    }
  });
  return OkStatus();
}

// The rules below count for one string of each input; the executor multiplies by their length.
int64_t Times(int64_t count, int64_t each) {
  return std::min<int64_t>(count, INT32_MAX) * std::min<int64_t>(each, INT32_MAX);
}

int64_t StringJoinCost(const KernelContext& context) {
  constexpr int64_t kSeparatorBytesPerPiece = 32;
  int64_t count = 0;
  for (int i = 0; i < context.num_inputs(); ++i) count = std::max(count, context.input(i).size());
  const int64_t separator = std::ssize(context.attrs()["separator"].AsString());
  return Times(count, context.num_inputs() * (1 + separator / kSeparatorBytesPerPiece));
}

// At worst, RE2 takes a step for each byte of the text in each state of the pattern.
int64_t RegexCost(const KernelContext& context) {
  return Times(context.input(0).size(), 16 + std::ssize(context.attrs()["pattern"].AsString()));
}

int64_t AsStringCost(const KernelContext& context) {
  const auto digits = [&](const char* attr) {
    return std::clamp<int64_t>(context.attrs()[attr].AsInt(), 0, INT32_MAX);
  };
  return Times(context.input(0).size(), 128 + digits("width") + digits("precision"));
}

}  // namespace

void DefineStringOps(OpRegistry& ops) {
  ops.Define("StringJoin", "Joins strings element by element; a scalar stands for every element.")
      .In("inputs", Repeated("N", DType::kString))
      .Out("output", DType::kString)
      .CountAttr("N", 0)
      .Attr("separator", "")
      .Shape(StringJoinShape)
      .Cpu(StringJoin)
      .Cost(StringJoinCost);
  ops.Define("ShardedFilename", "A name such as `basename-00001-of-00004`.")
      .In("basename", DType::kString)
      .In("shard", DType::kInt32)
      .In("num_shards", DType::kInt32)
      .Out("filename", DType::kString)
      .Shape(ShardedFilenameShape)
      .Cpu(ShardedFilename);
  ops.Define("StaticRegexFullMatch", "Whether each string, as a whole, matches an RE2 pattern.")
      .In("input", DType::kString)
      .Out("output", DType::kBool)
      .Attr("pattern", AttrKind::kString)
      .Shape(SameAsInput)
      .Cpu<StaticRegexFullMatch>()
      .Cost(RegexCost);
  ops.Define("AsString", "Each element as text, formatted as printf would.")
      .In("input", "T")
      .Out("output", DType::kString)
      .TypeAttr("T", kPlainTypes)
      .Attr("precision", -1)
      .Attr("scientific", false)
      .Attr("shortest", false)
      .Attr("width", -1)
      .Attr("fill", "")
      .Shape(SameAsInput)
      .Cpu(AsString)
      .Cost(AsStringCost);
}

}  // namespace shoal
