#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shoal/shape.h"
#include "shoal/status.h"

namespace shoal {

// One character for each axis. The axes under an ellipsis get characters that are no letters.
using AxisLabels = std::u32string;

// An equation such as "...ij,jk->...ik", spelled out for operands of known ranks.
struct EinsumEquation {
  // Without an arrow, the output has the letters that occur once, in order. The result is empty if
  // an operand with an ellipsis has no known rank.
  static Result<std::optional<EinsumEquation>> Parse(std::string_view text,
                                                     std::span<const PartialShape> operands);

  // Fails unless the axes of each letter agree, and those under the ellipses broadcast.
  Result<PartialShape> OutputShape(std::span<const PartialShape> operands) const;

  std::vector<AxisLabels> inputs;
  AxisLabels output;
};

inline bool HasLabel(const AxisLabels& labels, char32_t label) {
  return labels.find(label) != AxisLabels::npos;
}

// Those of `labels` that are in `others` or, unless `wanted`, those that are not.
AxisLabels LabelsAmong(const AxisLabels& labels, const AxisLabels& others, bool wanted = true);

}  // namespace shoal
