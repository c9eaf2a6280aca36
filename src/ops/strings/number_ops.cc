// Ops that turn numbers into text, and back.

#include <array>
#include <cstdio>
#include <string>

#include "base/excerpt.h"
#include "kernel/array_shapes.h"
#include "kernel/op_registry.h"
#include "ops/strings/each_string.h"
#include "ops/strings/families.h"
#include "ops/support/decimal_text.h"
#include "ops/support/parse_number.h"
#include "tensor/visit.h"

namespace shoal {
namespace {

constexpr TypeSet kParsedTypes =
    kIndexTypes | TypeSet{DType::kFloat32, DType::kFloat64, DType::kUInt32, DType::kUInt64};

template <typename... Values>
std::string Printf(const std::string& format, Values... values) {
  std::array<char, 64> brief;
  const size_t size = std::snprintf(brief.data(), brief.size(), format.c_str(), values...);
  if (size < brief.size()) return {brief.data(), size};
  std::string text(size, '\0');
  std::snprintf(text.data(), text.size() + 1, format.c_str(), values...);
  return text;
}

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

template <typename T>
std::string FormatNumber(const std::string& format, const T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    return StrCat(value);
  } else if constexpr (std::is_same_v<T, Complex64>) {
    return StrCat('(', Printf(format, double{value.real()}), ',',
                  Printf(format, double{value.imag()}), ')');
  } else if constexpr (std::is_integral_v<T>) {
    // NOLINTNEXTLINE(google-runtime-int): the type that the format names.
    return Printf(format, static_cast<long long>(value));
  } else {
    return Printf(format, static_cast<double>(value));
  }
}

// Whether the integers need their digits alone.
bool WantsBareDigits(const KernelContext& context) {
  return kIntegerTypes.Has(context.input(0).dtype()) && context.attrs()["width"].AsInt() <= 0 &&
         context.attrs()["fill"].AsString().empty();
}

Status AsString(KernelContext& context) {
  const Tensor& input = context.input(0);
  SHOAL_ASSIGN_OR_RETURN(const std::string format, NumberFormat(context.attrs(), input.dtype()));
  if (input.dtype() == DType::kString) {
    if (context.attrs()["width"].AsInt() > 0)
      return Unimplemented("width does not apply to strings");
    context.SetOutput(0, input);
    return OkStatus();
  }
  const bool is_bare = WantsBareDigits(context);
  Tensor& result = context.Allocate();
  ParallelFor(input.size(), is_bare ? 2048 : 128, [&](int64_t begin, int64_t end) {
    StringWriter out(result);
    if (is_bare) {
      return VisitType<kIntegerTypes>(input.dtype(), [&]<typename T>() {
        for (int64_t i = begin; i < end; ++i) out.Set(i, DecimalText(input.data<T>()[i]).view());
      });
    }
    VisitType<kPlainTypes>(input.dtype(), [&]<typename T>() {
      for (int64_t i = begin; i < end; ++i) out.Set(i, FormatNumber(format, input.data<T>()[i]));
    });
  });
  return OkStatus();
}

int64_t AsStringCost(const KernelContext& context) {
  const auto digits = [&](const char* attr) {
    return std::clamp<int64_t>(context.attrs()[attr].AsInt(), 0, INT32_MAX);
  };
  return CostOfStrings(context.input(0).size(),
                       WantsBareDigits(context) ? 16 : 128 + digits("width") + digits("precision"));
}

Status StringToNumber(KernelContext& context) {
  VisitType<kParsedTypes>(OutputType(context), [&]<typename T>() {
    MapStringsTo<T>(context, 4, [](std::string_view text) {
      if (T value = 0; ParseNumber(text, value)) return value;
      throw Error(InvalidArgument("could not correctly convert string ", Excerpt(text), " to ",
                                  DTypeOf<T>()));
    });
  });
  return OkStatus();
}

}  // namespace

void DefineNumberOps(OpRegistry& ops) {
  ops.Define("AsString", "Each element as text, formatted as printf would.")
      .In("input", "T")
      .Out("output", DType::kString)
      .TypeAttr("T", kPlainTypes | TypeSet{DType::kString})
      .Attr("precision", -1)
      .Attr("scientific", false)
      .Attr("shortest", false)
      .Attr("width", -1)
      .Attr("fill", "")
      .Shape(SameAsInput)
      .Cpu(AsString)
      .Cost(AsStringCost);
  ops.Define("StringToNumber", "The number that each string spells.")
      .In("string_tensor", DType::kString)
      .Out("output", "out_type")
      .TypeAttr("out_type", kParsedTypes, DType::kFloat32)
      .Shape(SameAsInput)
      .Cpu(StringToNumber)
      .KernelChecksShapes();
}

}  // namespace shoal
