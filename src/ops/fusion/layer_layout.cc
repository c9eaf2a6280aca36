#include "ops/fusion/layer_layout.h"

#include <algorithm>

#include "ops/nn/convolution.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

using Member = CompositeKernel::Member;

int DataOf(const Member& member) { return member.operands[member.op() == "Split" ? 1 : 0]; }

bool Makes(const Member* member, int value) {
  return member != nullptr && value >= member->first_value &&
         value < member->first_value + member->num_outputs;
}

bool IsAddition(const Member& member) {
  return member.op() == "BiasAdd" || member.op() == "Add" || member.op() == "AddV2";
}

int64_t LastSize(const Tensor& tensor) {
  return tensor.rank() == 0 ? -1 : tensor.dim(tensor.rank() - 1);
}

}  // namespace

LayerMembers::LayerMembers(std::span<const Member> members, std::span<const int> results,
                           const Signature& types)
    : members_(members), results_(results), num_inputs_(static_cast<int>(types.inputs.size())) {
  int x = kNone;
  for (const Member& member : members) {
    const AttrValue* type = member.attrs().Find("T");
    const AttrValue* format = member.attrs().Find("data_format");
    if (type == nullptr || type->AsType() != DType::kFloat32 || member.operands.empty()) return;
    if (member.op() == "Shape") continue;
    if (product != nullptr) {
      if ((format != nullptr && format->AsString() != "NHWC") || !TakeFollower(member)) return;
    } else if (x == kNone && member.op() == "ConcatV2") {
      pieces.assign(member.operands.begin(), member.operands.end() - 1);
      x = member.first_value;
    } else if (member.op() == "Reshape" && member.operands[0] == x) {
      x = member.first_value;
    } else if (!TakeProduct(member, x)) {
      return;
    }
  }
  const auto is_input = [&](int value) { return value < num_inputs_; };
  const bool is_plain_convolution =
      x == kNone && gate == kNone && sums == nullptr && splits.empty();
  is_well_formed_ = product != nullptr && std::ranges::all_of(pieces, is_input) &&
                    is_input(std::max({weights, bias, gate})) &&
                    (!convolves || is_plain_convolution) && AreResultsKnown(types);
}

bool LayerMembers::TakeProduct(const Member& member, int x) {
  convolves = member.op() == "Conv2D";
  if (!convolves && member.op() != "MatMul") return false;
  product = &member;
  whole_ = member.first_value;
  weights = member.operands[1];
  flips_x = !convolves && member.attrs()["transpose_a"].AsBool();
  flips_weights = !convolves && member.attrs()["transpose_b"].AsBool();
  if (x == kNone) pieces = {member.operands[0]};
  return x == kNone || x == member.operands[0];
}

bool LayerMembers::TakeFollower(const Member& member) {
  const std::string& op = member.op();
  if (DataOf(member) != whole_ || sums != nullptr) return false;
  if (op == "Split" || op == "SplitV" || op == "Slice") {
    splits.push_back(&member);
    return gate == kNone;
  }
  if (!splits.empty()) return false;
  if (op == "BiasAddGrad" || op == "Sum") {
    sums = &member;
    return !flips_x;
  }
  whole_ = member.first_value;
  if (op == "Reshape") return true;
  if (rectifies || gate != kNone) return false;
  if (IsAddition(member)) return std::exchange(bias, member.operands[1]) == kNone;
  if (op == "ReluGrad") gate = member.operands[1];
  rectifies = op == "Relu";
  return rectifies || gate != kNone;
}

// The floats among the results are some parts, or else the whole and its sums, at most once each.
bool LayerMembers::AreResultsKnown(const Signature& types) const {
  for (size_t i = 0; i < results_.size(); ++i) {
    const int value = results_[i];
    if (value < num_inputs_) return false;
    if (types.outputs[i].dtype != DType::kFloat32) continue;
    const bool is_part =
        splits.empty()
            ? value == whole_
            : std::ranges::any_of(splits, [&](const Member* split) { return Makes(split, value); });
    if ((!is_part && !Makes(sums, value)) || std::ranges::count(results_, value) != 1) return false;
  }
  return true;
}

// Its shape rule has passed the member, whose operand is the whole product, of `n` columns.
bool LayerMembers::Fits(const Member& member, std::span<const Token> values, int64_t n) const {
  const Tensor& x = values[DataOf(member)].tensor;
  const Tensor& y = values[member.first_value].tensor;
  if (&member == sums) {
    if (LastSize(x) != n || y.size() != n) return false;
    const auto is_last = [&](int64_t axis) { return axis == -1 || axis == x.rank() - 1; };
    return member.op() != "Sum" ||
           std::ranges::none_of(Indices(values[member.operands[1]].tensor), is_last);
  }
  if (member.op() == "ReluGrad") return values[gate].tensor.shape() == x.shape();
  if (!IsAddition(member)) return true;
  const Tensor& terms = values[bias].tensor;
  return LastSize(x) == n && LastSize(terms) == n && terms.size() == n && y.shape() == x.shape();
}

bool LayerMembers::LayOutProduct(std::span<const Token> values, LayerLayout& layout) const {
  const Tensor& x = values[product->operands[0]].tensor;
  const Tensor& y = values[product->first_value].tensor;
  if (x.size() == 0 || values[weights].tensor.size() == 0 || y.size() == 0 || y.size() > INT32_MAX)
    return false;
  layout.n = LastSize(y);
  layout.m = y.size() / layout.n;
  if (convolves) {
    return ChannelsLastConvolutionShape(product->attrs(), x, values[weights].tensor).has_value();
  }
  layout.k = x.size() / layout.m;
  const Tensor& joined =
      pieces.size() == 1
          ? x
          : values[std::ranges::find(members_, "ConcatV2", &Member::op)->first_value].tensor;
  for (const int input : pieces) {
    const auto width = WidthOfPart(joined.shape(), x.dim(0), values[input].tensor.shape());
    if (!width) return false;
    layout.widths.push_back(*width);
  }
  return true;
}

std::optional<ColumnRange> LayerMembers::ColumnsOfPart(int value, std::span<const Token> values,
                                                       int64_t rows) const {
  const Member& split =
      **std::ranges::find_if(splits, [&](const Member* each) { return Makes(each, value); });
  const Shape& whole = values[whole_].tensor.shape();
  const std::optional<int64_t> width = WidthOfPart(whole, rows, values[value].tensor.shape());
  if (!width) return {};
  int64_t begin = 0;
  if (split.op() == "Slice") {
    const std::vector<int64_t> corner = Indices(values[split.operands[1]].tensor);
    for (int axis = 0; axis < whole.rank(); ++axis) begin = begin * whole.dim(axis) + corner[axis];
  } else {
    for (int other = split.first_value; other < value; ++other) {
      begin += values[other].tensor.size() / rows;
    }
  }
  if (begin < 0 || begin > whole.num_elements() / rows - *width) return {};
  return ColumnRange{begin, begin + *width};
}

std::optional<LayerLayout> LayerMembers::LayOut(FunctionRef<const Tensor&(int)> input) const try {
  absl::InlinedVector<Token, 16> values(members_.back().first_value + members_.back().num_outputs);
  for (int i = 0; i < num_inputs_; ++i) values[i].tensor = input(i);
  LayerLayout layout;
  for (const Member& member : members_) {
    const bool fits =
        member.op() == "Shape"
            ? member.Run(values, [](int /*value*/) { return false; }).ok()
            : member.Predict(values) && (&member == product ? LayOutProduct(values, layout)
                                                            : Fits(member, values, layout.n));
    if (!fits) return {};
  }
  for (const int value : results_) {
    LayerLayout::Output& output =
        layout.outputs.emplace_back(LayerLayout::Output{values[value].tensor});
    if (output.value.dtype() != DType::kFloat32 || Makes(sums, value)) continue;
    output.columns =
        splits.empty() ? ColumnRange{0, layout.n} : ColumnsOfPart(value, values, layout.m);
    if (!output.columns) return {};
  }
  // If only shapes are taken, the product has nowhere to go.
  const auto has_columns = [](const LayerLayout::Output& each) { return each.columns.has_value(); };
  return std::ranges::any_of(layout.outputs, has_columns) ? std::optional(std::move(layout))
                                                          : std::nullopt;
} catch (const Error&) {
  return {};  // A result is too large, as its member will say.
}

}  // namespace shoal
