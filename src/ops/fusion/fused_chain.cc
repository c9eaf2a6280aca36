#include "ops/fusion/fused_chain.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <forward_list>
#include <optional>

#include "state/variable.h"

namespace shoal {
namespace {

using Form = ChainLayout::Form;

// With fewer elements than this, operands that broadcast are not worth a survey.
constexpr int64_t kMinStretchedSize = 16 << 10;

struct Survey : ChainLayout {
  // Takes `other` as the common shape, or checks it against that.
  bool Adopt(const Shape& other) {
    if (shape.rank() == 0) shape = other;
    return shape == other;
  }

  // By member: its one element, if it does not vary.
  uint64_t uniform[kMaxFusedMembers];
};

std::optional<Shape> ShapeOfFill(const Tensor& dims) try {
  const Result<PartialShape> shape = PartialShapeFromTensor(dims);
  return shape.ok() ? std::optional(shape->ToShape()) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;  // Fill itself will say why.
}

// Empty if the member's own kernel must decide.
std::optional<Shape> ShapeOfMap(const FusedLink& link, const std::vector<Shape>& shapes) try {
  Shape shape = shapes[link.operands[0]];
  for (const int value : link.operands) {
    if (shapes[value] == shape) continue;
    const Result<PartialShape> common = BroadcastTogether(shape, shapes[value]);
    if (!link.broadcasts || !common.ok()) return std::nullopt;
    shape = common->ToShape();
  }
  return shape;
} catch (const Error&) {
  return std::nullopt;
}

class ChainKernel final : public Kernel {
 public:
  ChainKernel(const Signature& types, std::vector<FusedLink> links)
      : chain_(types, std::move(links)),
        links_(chain_.links()),
        num_inputs_(chain_.num_inputs()),
        updates_(links_.back().role == FusedRole::kUpdate) {
    for (const FusedLink& link : links_) {
      const bool skips_first = link.role != FusedRole::kMap;
      for (const int value : std::span(link.operands).subspan(skips_first ? 1 : 0)) {
        if (value < num_inputs_ && std::ranges::count(element_inputs_, value) == 0)
          element_inputs_.push_back(value);
      }
    }
  }

  Status Compute(KernelContext& context) override {
    VariableCell* variable = nullptr;
    if (updates_) {
      const Result<VariableCell*> found = context.InputVariable(0);
      if (!found.ok()) return links_.back().Blame(found.status());
      variable = *found;
    }
    Survey survey;
    const bool is_simple = SurveyOneShape(context, survey);
    if (!updates_) return is_simple ? Produce(context, survey) : Stretch(context, survey);
    if (is_simple && Update(context, survey, variable)) return OkStatus();
    return RunSeparately(context, variable);
  }

 private:
  // Fills in `survey`, computing what does not vary, if all values but scalars have one shape.
  bool SurveyOneShape(const KernelContext& context, Survey& survey) const {
    for (const int i : element_inputs_) {
      const Tensor& input = context.input(i);
      survey.data[i] = input.raw();
      survey.forms[i] = input.rank() == 0 ? Form::kScalar : Form::kWhole;
      if (input.rank() != 0 && !survey.Adopt(input.shape())) return false;
    }
    int value = num_inputs_;
    for (const FusedLink& link : links_) {
      if (link.role == FusedRole::kFill && !SurveyFill(context, link, value, survey)) return false;
      if (link.role == FusedRole::kMap && !SurveyMap(link, value, survey)) return false;
      ++value;
    }
    return true;
  }

  static bool SurveyFill(const KernelContext& context, const FusedLink& link, int value,
                         Survey& survey) {
    const std::optional<Shape> shape = ShapeOfFill(context.input(link.operands[0]));
    if (!shape || survey.forms[link.operands[1]] != Form::kScalar) return false;
    survey.data[value] = survey.data[link.operands[1]];
    survey.forms[value] = shape->rank() == 0 ? Form::kScalar : Form::kUniform;
    return shape->rank() == 0 || survey.Adopt(*shape);
  }

  bool SurveyMap(const FusedLink& link, int value, Survey& survey) const {
    Form least = Form::kTiled;
    Form most = Form::kScalar;
    for (const int operand : link.operands) {
      least = std::min(least, survey.forms[operand]);
      most = std::max(most, survey.forms[operand]);
    }
    if (!link.broadcasts && least == Form::kScalar && most != Form::kScalar) return false;
    survey.forms[value] = most >= Form::kWhole ? Form::kTiled : most;
    // An update cannot be undone, so nothing may fail while its tiles run.
    if (survey.Varies(value)) return !updates_ || link.check_domain == nullptr;
    simd::Operands in;
    for (size_t i = 0; i < link.operands.size(); ++i) in.data[i] = survey.data[link.operands[i]];
    if (link.check_domain != nullptr && !link.check_domain(in.data[1], 1).ok()) return false;
    survey.data[value] = &survey.uniform[value - num_inputs_];
    link.loop(&survey.uniform[value - num_inputs_], in, 1);
    return true;
  }

  // By value; empty if they do not fit together.
  std::vector<Shape> InferShapes(const KernelContext& context) const {
    std::vector<Shape> shapes;
    shapes.reserve(chain_.result() + 1);
    for (int i = 0; i < num_inputs_; ++i) shapes.push_back(context.input(i).shape());
    for (const FusedLink& link : links_) {
      const bool is_fill = link.role == FusedRole::kFill;
      std::optional<Shape> shape =
          is_fill ? ShapeOfFill(context.input(link.operands[0])) : ShapeOfMap(link, shapes);
      if (!shape || (is_fill && shapes[link.operands[1]].rank() != 0)) return {};
      shapes.push_back(*std::move(shape));
    }
    return shapes;
  }

  // For operands that broadcast. Members that are smaller than the result run first, by their own
  // kernels, and then the tiles stretch them like inputs.
  [[gnu::noinline]] Status Stretch(KernelContext& context, Survey& survey) const {
    const std::vector<Shape> shapes = InferShapes(context);
    if (shapes.empty() || shapes.back().num_elements() < kMinStretchedSize)
      return RunSeparately(context, nullptr);
    survey.shape = shapes.back();
    const int64_t size = survey.shape.num_elements();
    std::forward_list<BroadcastWalk> walks;
    const auto note = [&](int value, const Tensor& tensor) {
      survey.data[value] = tensor.raw();
      survey.forms[value] = tensor.size() == size ? Form::kWhole
                            : tensor.size() == 1  ? Form::kScalar
                                                  : Form::kStretched;
      if (survey.forms[value] == Form::kStretched)
        survey.walks[value] = &walks.emplace_front(survey.shape, std::array{&shapes[value]});
    };
    for (const int i : element_inputs_) note(i, context.input(i));
    std::vector<Token> small(links_.size());
    for (size_t member = 0; member < links_.size(); ++member) {
      const FusedLink& link = links_[member];
      const int value = num_inputs_ + static_cast<int>(member);
      if (shapes[value].num_elements() < size) {
        SHOAL_RETURN_IF_ERROR(RunMember(context, member, small, nullptr, /*lets_go=*/false));
        note(value, small[member].tensor);
      } else if (link.role == FusedRole::kFill) {
        survey.data[value] = survey.data[link.operands[1]];
        survey.forms[value] = Form::kUniform;
      } else if (!SurveyMap(link, value, survey)) {
        return RunSeparately(context, nullptr);
      }
    }
    return Produce(context, survey);
  }

  Status Produce(KernelContext& context, Survey& survey) const {
    const DType dtype = chain_.dtype();
    if (survey.shape.rank() == 0) {
      std::memcpy(context.Allocate(0, Shape()).mutable_raw(), survey.data[chain_.result()],
                  SizeOf(dtype));
      return OkStatus();
    }
    Tensor result = context.PlaceOf(0, survey.shape);
    for (const int i : element_inputs_) {
      if (result.has_value()) break;
      const Tensor& input = context.input(i);
      if (input.dtype() != dtype || input.shape() != survey.shape || !input.IsExclusive()) continue;
      result = context.TakeInput(i);
      survey.data[i] = result.raw();
    }
    if (!result.has_value()) result = Tensor(dtype, survey.shape);
    SHOAL_RETURN_IF_ERROR(chain_.Run(survey, result));
    context.SetOutput(0, std::move(result));
    return OkStatus();
  }

  // False, with nothing changed, if the variable does not fit.
  bool Update(KernelContext& context, Survey& survey, VariableCell* variable) const {
    VariableCell::UpdateLock lock({variable});
    if (lock.value().dtype() != chain_.dtype() || lock.value().shape() != survey.shape)
      return false;
    // An input that is the variable's own buffer would force a copy, so it is read in place.
    absl::InlinedVector<int, 4> own = {0};
    for (const int i : element_inputs_) {
      if (survey.Varies(i) && survey.data[i] == lock.value().raw() &&
          context.input(i).dtype() == chain_.dtype()) {
        own.push_back(i);
        context.TakeInput(i);
      }
    }
    Tensor& target = lock.Mutable();
    for (const int i : own) survey.data[i] = target.raw();
    survey.forms[0] = Form::kWhole;
    survey.forms[chain_.result()] = Form::kTiled;
    chain_.Run(survey, target).IgnoreError();
    if (context.num_outputs() == 1) context.SetOutput(0, variable);
    return true;
  }

  // Runs one member's own kernel. `results` is by member.
  Status RunMember(KernelContext& context, size_t member, std::span<Token> results,
                   VariableCell* variable, bool lets_go) const {
    const FusedLink& link = links_[member];
    std::array<Token, simd::kMaxOperands> inputs;
    for (size_t i = 0; i < link.operands.size(); ++i) {
      const int value = link.operands[i];
      inputs[i].tensor =
          value < num_inputs_ ? context.input(value) : results[value - num_inputs_].tensor;
    }
    if (link.role == FusedRole::kUpdate) inputs[0].variable = variable;
    // Letting go of what nothing else will read lets the kernel write in place.
    for (const int value : link.operands) {
      if (!lets_go || chain_.last_reader(value) != static_cast<int>(member)) continue;
      value < num_inputs_ ? context.TakeInput(value).Reset() : results[value - num_inputs_].Reset();
    }
    const KernelNode& node = link.kernel->node();
    KernelContext inner(node, std::span(inputs).first(link.operands.size()),
                        results.subspan(member, node.types.outputs.size()));
    const Status status = link.kernel->Run(inner);
    return status.ok() ? status : link.Blame(status);
  }

  [[gnu::noinline]] Status RunSeparately(KernelContext& context, VariableCell* variable) const {
    absl::InlinedVector<Token, 16> results(links_.size());
    for (size_t member = 0; member < links_.size(); ++member)
      SHOAL_RETURN_IF_ERROR(RunMember(context, member, results, variable, /*lets_go=*/true));
    if (!updates_) {
      context.SetOutput(0, std::move(results.back().tensor));
    } else if (context.num_outputs() == 1) {
      context.SetOutput(0, variable);
    }
    return OkStatus();
  }

  const TiledChain chain_;
  const std::vector<FusedLink>& links_;
  const int num_inputs_;
  const bool updates_;
  // The inputs whose elements are computed with: not the variable, nor a mere shape.
  std::vector<int> element_inputs_;
};

}  // namespace

std::unique_ptr<Kernel> MakeChainKernel(const Signature& types, std::vector<FusedLink> links) {
  return std::make_unique<ChainKernel>(types, std::move(links));
}

}  // namespace shoal
