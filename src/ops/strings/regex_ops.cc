// Ops that match and replace RE2 patterns.

#include <re2/re2.h>

#include <memory>

#include "base/guarded.h"
#include "base/memory_limit.h"
#include "kernel/array_shapes.h"
#include "kernel/op_registry.h"
#include "ops/strings/each_string.h"
#include "ops/strings/families.h"

namespace shoal {
namespace {

constexpr int64_t kRegexEffort = 32;

// An op has its pattern and its rewrite either as attrs or as inputs.
std::string_view RegexArgument(const KernelContext& context, int input, std::string_view attr) {
  return context.num_inputs() > input ? context.input(input).scalar<std::string_view>()
                                      : context.attrs()[attr].AsString();
}

Status RegexShape(ShapeContext& context) {
  for (int i = 1; i < context.num_inputs(); ++i) {
    SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, i, i == 1 ? "pattern" : "rewrite"));
  }
  return SameAsInput(context);
}

Status MatchWhole(KernelContext& context, const RE2& pattern) {
  MapStringsTo<bool>(context, kRegexEffort, [&](std::string_view text) {
    return RE2::FullMatch({text.data(), text.size()}, pattern);
  });
  return OkStatus();
}

Status ReplaceMatches(KernelContext& context, const RE2& pattern) {
  constexpr int64_t kUncountedBytes = 1 << 20;
  const std::string_view given = RegexArgument(context, 2, "rewrite");
  const re2::StringPiece rewrite(given.data(), given.size());
  if (std::string error; !pattern.CheckRewriteString(rewrite, &error)) {
    return InvalidArgument("Invalid rewrite '", given, "': ", error);
  }
  const bool replaces_all = context.attrs()["replace_global"].AsBool();
  EditStrings(context, kRegexEffort, [&](std::string& text) {
    // RE2 allocates for itself, and every byte may become a whole rewrite.
    MemoryCharge charge;
    const int64_t most = MultiplySizes(std::ssize(text) + 1, std::ssize(given) + 1);
    if (most > kUncountedBytes) charge.Add(most, "a string's replacements").ThrowIfError();
    if (replaces_all) {
      RE2::GlobalReplace(&text, pattern, rewrite);
    } else {
      RE2::Replace(&text, pattern, rewrite);
    }
  });
  return OkStatus();
}

template <Status (*kApply)(KernelContext&, const RE2&)>
class RegexKernel final : public Kernel {
 public:
  explicit RegexKernel(const KernelNode& /*node*/) {}

  Status Compute(KernelContext& context) override {
    const std::string_view wanted = RegexArgument(context, 1, "pattern");
    std::shared_ptr<const RE2> pattern = *last_.Lock();
    if (pattern == nullptr || pattern->pattern() != wanted) {
      pattern = std::make_shared<RE2>(std::string(wanted), RE2::Quiet);
      *last_.Lock() = pattern;
    }
    if (!pattern->ok())
      return InvalidArgument("Invalid pattern '", wanted, "': ", pattern->error());
    return kApply(context, *pattern);
  }

 private:
  Guarded<std::shared_ptr<const RE2>> last_;
};

// At worst, RE2 takes a step for each byte of the text in each state of the pattern.
int64_t RegexCost(const KernelContext& context) {
  const int64_t pattern = std::ssize(RegexArgument(context, 1, "pattern"));
  return CostOfStrings(std::max<int64_t>(context.input(0).size(), 1), 16 + pattern);
}

int64_t ReplaceCost(const KernelContext& context) {
  const int64_t rewrite = std::ssize(RegexArgument(context, 2, "rewrite"));
  return RegexCost(context) + CostOfStrings(context.input(0).size(), rewrite);
}

OpBuilder Matching(OpBuilder op) {
  return op.In("input", DType::kString)
      .Out("output", DType::kBool)
      .Shape(RegexShape)
      .Cpu<RegexKernel<MatchWhole>>()
      .Cost(RegexCost);
}

OpBuilder Replacing(OpBuilder op) {
  return op.In("input", DType::kString)
      .Out("output", DType::kString)
      .Attr("replace_global", true)
      .Shape(RegexShape)
      .Cpu<RegexKernel<ReplaceMatches>>()
      .Cost(ReplaceCost);
}

}  // namespace

void DefineRegexOps(OpRegistry& ops) {
  Matching(ops.Define("StaticRegexFullMatch",
                      "Whether each string, as a whole, matches an RE2 pattern."))
      .Attr("pattern", AttrKind::kString);
  Matching(ops.Define("RegexFullMatch", "StaticRegexFullMatch with the pattern as an input."))
      .In("pattern", DType::kString);
  Replacing(ops.Define("StaticRegexReplace", "Rewrites an RE2 pattern's matches in each string."))
      .Attr("pattern", AttrKind::kString)
      .Attr("rewrite", AttrKind::kString);
  Replacing(ops.Define("RegexReplace", "StaticRegexReplace with both patterns as inputs."))
      .In("pattern", DType::kString)
      .In("rewrite", DType::kString);
}

}  // namespace shoal
