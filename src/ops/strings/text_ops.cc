// Ops that measure, trim or recode each string.

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include <optional>

#include "base/excerpt.h"
#include "kernel/array_shapes.h"
#include "kernel/map_elements.h"
#include "kernel/op_registry.h"
#include "kernel/window.h"
#include "ops/strings/each_string.h"
#include "ops/strings/families.h"
#include "ops/support/parse_number.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

bool StartsCharacter(char c) { return (static_cast<unsigned char>(c) & 0xC0) != 0x80; }

Result<bool> CountsCharacters(const Attrs& attrs) {
  const std::string& unit = attrs["unit"].AsString();
  if (unit == "BYTE" || unit == "UTF8_CHAR") return unit != "BYTE";
  return InvalidArgument("unit must be 'BYTE' or 'UTF8_CHAR', not '", unit, "'");
}

Status StringLengthShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(CountsCharacters(context.attrs()).status());
  return SameAsInput(context);
}

Status StringLength(KernelContext& context) {
  const bool counts_characters = *CountsCharacters(context.attrs());
  MapStringsTo<int32_t>(context, 1, [&](std::string_view text) {
    const int64_t length =
        counts_characters ? std::ranges::count_if(text, StartsCharacter) : std::ssize(text);
    if (length > INT32_MAX) throw Error(InvalidArgument("the length ", length, " is no int32"));
    return static_cast<int32_t>(length);
  });
  return OkStatus();
}

// piece(text, index) gives a part of each of `strings`.
template <typename Piece>
Status TakePieces(KernelContext& context, const Tensor& strings, const Piece& piece) {
  Tensor& result = context.Allocate();
  ParallelFor(strings.size(), GrainOfStrings(strings), [&](int64_t begin, int64_t end) {
    PieceWriter out(result, strings);
    for (int64_t i = begin; i < end; ++i) out.Set(i, piece(strings.data<TensorString>()[i], i));
  });
  return OkStatus();
}

Status StringStrip(KernelContext& context) {
  return TakePieces(context, context.input(0),
                    [](std::string_view text, int64_t) { return StripAsciiSpace(text); });
}

std::optional<std::string_view> SubstringOfBytes(std::string_view text, int64_t first,
                                                 int64_t count) {
  if (first < -std::ssize(text) || first > std::ssize(text)) return std::nullopt;
  // A negative count, as a size, reaches the end.
  return text.substr(first < 0 ? first + text.size() : first, count);
}

// `text` without its first `count` characters, of which a malformed one may have any length.
std::string_view AfterCharacters(std::string_view text, int64_t& count) {
  for (; count > 0 && !text.empty(); --count) {
    text = {std::find_if(text.begin() + 1, text.end(), StartsCharacter), text.end()};
  }
  return text;
}

std::optional<std::string_view> SubstringOfCharacters(std::string_view text, int64_t first,
                                                      int64_t count) {
  if (first < 0 && !text.empty())
    first += 1 + std::ranges::count_if(text.substr(1), StartsCharacter);
  text = AfterCharacters(text, first);
  if (first != 0) return std::nullopt;
  return text.substr(0, text.size() - AfterCharacters(text, count).size());
}

Status SubstrShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(CountsCharacters(context.attrs()).status());
  SHOAL_ASSIGN_OR_RETURN(const PartialShape places,
                         MergeShapes(context.input(1), context.input(2), "pos and len"));
  SHOAL_ASSIGN_OR_RETURN(PartialShape shape, BroadcastTogether(context.input(0), places));
  context.set_output(0, std::move(shape));
  return OkStatus();
}

Status Substr(KernelContext& context) {
  const auto substring =
      *CountsCharacters(context.attrs()) ? SubstringOfCharacters : SubstringOfBytes;
  const bool has_one_place = context.input(1).size() == 1;
  const auto stretched = [&](int input) {
    if (input > 0 && has_one_place) return context.input(input);
    return Broadcast(context.input(input), context.output_shape()).ValueOrThrow();
  };
  const Tensor firsts = stretched(1);
  const Tensor counts = stretched(2);
  return TakePieces(context, stretched(0), [&](std::string_view text, int64_t i) {
    const int64_t first = IndexAt(firsts, has_one_place ? 0 : i);
    const auto piece = substring(text, first, IndexAt(counts, has_one_place ? 0 : i));
    if (piece) return *piece;
    throw Error(
        InvalidArgument("pos ", first, " is out of range for ", Excerpt(text), " at index ", i));
  });
}

template <void (*kChange)(std::string*)>
Status ChangeCase(KernelContext& context) {
  const std::string& encoding = context.attrs()["encoding"].AsString();
  if (!encoding.empty() && encoding != "utf-8") {
    return InvalidArgument("encoding must be '' or 'utf-8', not '", encoding, "'");
  }
  EditStrings(context, 4, [&](std::string& text) {
    if (!encoding.empty() && !std::ranges::all_of(text, absl::ascii_isascii)) {
      throw Error(Unimplemented("Shoal changes the case of ASCII letters only, and ", Excerpt(text),
                                " has others. Without an encoding, they stay as they are"));
    }
    kChange(&text);
  });
  return OkStatus();
}

Status EncodeBase64(KernelContext& context) {
  const bool pads = context.attrs()["pad"].AsBool();
  EditStrings(context, 8, [&](std::string& text) {
    text = absl::WebSafeBase64Escape(text);
    if (pads) text.append(-text.size() % 4, '=');
  });
  return OkStatus();
}

Status DecodeBase64(KernelContext& context) {
  EditStrings(context, 8, [](std::string& text) {
    // Abseil would skip white space, and take '.' for padding.
    const bool has_strays =
        std::ranges::any_of(text, [](char c) { return IsAsciiSpace(c) || c == '.' || c == '\0'; });
    std::string bytes;
    if (has_strays || !absl::WebSafeBase64Unescape(text, &bytes)) {
      throw Error(
          InvalidArgument(Excerpt(text), " is not base64 of the alphabet with '-' and '_'"));
    }
    text = std::move(bytes);
  });
  return OkStatus();
}

OpBuilder OnEachString(OpBuilder op) {
  return op.In("input", DType::kString).Out("output", DType::kString).Shape(SameAsInput);
}

}  // namespace

void DefineTextOps(OpRegistry& ops) {
  ops.Define("StringLength", "How many bytes, or UTF-8 characters, each string has.")
      .In("input", DType::kString)
      .Out("output", DType::kInt32)
      .Attr("unit", "BYTE")
      .Shape(StringLengthShape)
      .Cpu(StringLength);
  OnEachString(ops.Define("Substr", "At most `len` bytes or characters of each, from `pos` on."))
      .In("pos", "T")
      .In("len", "T")
      .TypeAttr("T", kIndexTypes)
      .Attr("unit", "BYTE")
      .Shape(SubstrShape)
      .Cpu(Substr);
  OnEachString(ops.Define("StringStrip", "Each string without the white space at its ends."))
      .Cpu(StringStrip);
  OnEachString(ops.Define("StringLower", "Each string with its ASCII letters in lower case."))
      .Attr("encoding", "")
      .Cpu(ChangeCase<absl::AsciiStrToLower>);
  OnEachString(ops.Define("StringUpper", "Each string with its ASCII letters in upper case."))
      .Attr("encoding", "")
      .Cpu(ChangeCase<absl::AsciiStrToUpper>);
  OnEachString(ops.Define("EncodeBase64", "Each string in the base64 that is safe in URLs."))
      .Attr("pad", false)
      .Cpu(EncodeBase64);
  OnEachString(ops.Define("DecodeBase64", "The inverse of EncodeBase64, with or without padding."))
      .Cpu(DecodeBase64);
}

}  // namespace shoal
