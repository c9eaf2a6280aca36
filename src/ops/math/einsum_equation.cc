#include "ops/math/einsum_equation.h"

#include <algorithm>
#include <map>

#include "base/errors.h"
#include "kernel/array_shapes.h"
#include "kernel/map_elements.h"

namespace shoal {
namespace {

// The label of the last axis under an ellipsis; the earlier ones count up from it.
constexpr char32_t kFirstUnnamed = 128;

// The letters of one operand, or of the output.
struct Subscripts {
  static Result<Subscripts> Parse(std::string_view text) {
    Subscripts parsed;
    for (size_t at = 0; at < text.size(); ++at) {
      const char letter = text[at];
      if (text.substr(at, 3) == "..." && !parsed.ellipsis) {
        parsed.ellipsis = parsed.letters.size();
        at += 2;
      } else if ((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z')) {
        parsed.letters += static_cast<char32_t>(letter);
      } else {
        return InvalidArgument("subscripts are letters and at most one '...', not '", text, "'");
      }
    }
    return parsed;
  }

  AxisLabels WithUnnamed(int count) const {
    AxisLabels labels = letters;
    for (int i = 0; i < count; ++i) labels.insert(ellipsis.value_or(0), 1, kFirstUnnamed + i);
    return labels;
  }

  AxisLabels letters;
  std::optional<size_t> ellipsis;
};

Result<Subscripts> OutputSubscripts(std::optional<std::string_view> text, AxisLabels all) {
  if (!text) {
    std::ranges::sort(all);
    Subscripts implied = {{}, 0};
    for (const char32_t letter : all) {
      if (all.find(letter) == all.rfind(letter)) implied.letters += letter;
    }
    return implied;
  }
  SHOAL_ASSIGN_OR_RETURN(Subscripts given, Subscripts::Parse(*text));
  for (const char32_t letter : given.letters) {
    if (HasLabel(all, letter) && given.letters.find(letter) == given.letters.rfind(letter))
      continue;
    return InvalidArgument("the output's subscript '", static_cast<char>(letter),
                           "' must occur once there, and in an operand");
  }
  return given;
}

}  // namespace

Result<std::optional<EinsumEquation>> EinsumEquation::Parse(
    std::string_view text, std::span<const PartialShape> operands) {
  std::string compact(text);
  std::erase(compact, ' ');
  const size_t arrow = compact.find("->");
  std::string_view rest = std::string_view(compact).substr(0, arrow);
  if (std::ranges::count(rest, ',') + 1 != std::ssize(operands)) {
    return InvalidArgument("the equation '", text, "' is not one for ", operands.size(),
                           " operands");
  }
  EinsumEquation equation;
  AxisLabels all;
  int most_unnamed = 0;
  for (const PartialShape& shape : operands) {
    const std::string_view own = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(rest.size(), own.size() + 1));
    SHOAL_ASSIGN_OR_RETURN(const Subscripts subscripts, Subscripts::Parse(own));
    if (subscripts.ellipsis && !shape.has_rank()) return std::optional<EinsumEquation>();
    const auto named = std::ssize(subscripts.letters);
    const auto unnamed = shape.has_rank() ? shape.rank() - named : 0;
    if (named > kMaxRank || unnamed < 0 || (unnamed > 0 && !subscripts.ellipsis)) {
      return InvalidArgument("the subscripts '", own, "' do not fit the shape ", shape);
    }
    most_unnamed = std::max(most_unnamed, static_cast<int>(unnamed));
    all += subscripts.letters;
    equation.inputs.push_back(subscripts.WithUnnamed(static_cast<int>(unnamed)));
  }
  std::optional<std::string_view> after_arrow;
  if (arrow != std::string::npos) after_arrow = std::string_view(compact).substr(arrow + 2);
  SHOAL_ASSIGN_OR_RETURN(const Subscripts output, OutputSubscripts(after_arrow, all));
  if (most_unnamed > 0 && !output.ellipsis) {
    return InvalidArgument("the output of '", text, "' needs a '...' for the unnamed axes");
  }
  equation.output = output.WithUnnamed(most_unnamed);
  return std::optional(std::move(equation));
}

Result<PartialShape> EinsumEquation::OutputShape(std::span<const PartialShape> operands) const {
  std::map<char32_t, int64_t> sizes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (int axis = 0; axis < std::ssize(inputs[i]); ++axis) {
      const char32_t label = inputs[i][axis];
      const int64_t own = operands[i].dim(axis);
      int64_t& size = sizes.emplace(label, own).first->second;
      if (label >= kFirstUnnamed) {
        SHOAL_ASSIGN_OR_RETURN(const PartialShape both, BroadcastTogether({size}, {own}));
        size = both.dim(0);
      } else if (!MergeSize(size, own)) {
        return InvalidArgument("the subscript '", static_cast<char>(label), "' has the size ", size,
                               ", but also ", own, " in operand ", i, " of shape ", operands[i]);
      }
    }
  }
  PartialShape shape;
  for (const char32_t label : output) shape.Append(sizes[label]);
  return shape;
}

AxisLabels LabelsAmong(const AxisLabels& labels, const AxisLabels& others, bool wanted) {
  AxisLabels chosen = labels;
  std::erase_if(chosen, [&](char32_t label) { return HasLabel(others, label) != wanted; });
  return chosen;
}

}  // namespace shoal
