// Ops that are several of Shoal's in one, or one of them under another name.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/errors.h"
#include "tensorflow/lower/rules.h"

namespace shoal {
namespace {

wire::DataType TypeOf(const Expansion& expansion) {
  // The one op here whose T has a default, which a master strips.
  if (expansion.node().op() == "_MklSwish" && expansion.FindAttr("T") == nullptr) {
    return wire::DT_FLOAT;
  }
  return expansion.Attr("T").type();
}

// Builds on one value of the node's type T, step by step.
class Chain {
 public:
  // Starts from the node's first input, once its control inputs are in.
  explicit Chain(Expansion& expansion) : expansion_(expansion), type_(TypeOf(expansion)) {
    Apply("Identity", Names{NextInput()} + expansion.control_inputs());
  }

  const std::string& value() const { return value_; }

  const std::string& NextInput() {
    if (next_input_ == expansion_.inputs().size()) throw Error(InvalidArgument("it lacks inputs"));
    return expansion_.inputs()[next_input_++];
  }

  NewNode Apply(std::string_view op, const Names& inputs) {
    NewNode node = expansion_.Add(op, inputs).SetType("T", type_);
    value_ = node.name();
    return node;
  }
  NewNode Then(std::string_view op) { return Apply(op, {value_}); }
  NewNode Then(std::string_view op, const std::string& other) { return Apply(op, {value_, other}); }
  // As Then, with a constant for the second operand.
  void ThenWith(std::string_view op, double number) { Then(op, Number(number)); }

  // One of the names in `fused_ops`.
  void ThenFused(const std::string& op) {
    const std::string x = value_;
    if (op == "BiasAdd") {
      Then(op, NextInput()).Copy(expansion_.node(), {"data_format"});
    } else if (op == "Add" || op == "Mul") {
      Then(op, NextInput());
    } else if (op == "FusedBatchNorm") {
      ThenBatchNorm();
    } else if (op == "LeakyRelu") {
      Then(op).Set("alpha", FloatAttr("leakyrelu_alpha", 0.2F));
    } else if (op == "_MklSwish") {
      Then("Sigmoid");
      Then("Mul", x);
    } else if (op == "Mish" || op == "_MklFusedMish") {
      Then("Softplus");
      Then("Tanh");
      Then("Mul", x);
    } else if (op == "GeluExact" || op == "GeluApproximate") {
      ThenGelu(op == "GeluExact");
    } else if (op == "Relu" || op == "Relu6" || op == "Elu" || op == "Tanh" || op == "Sigmoid" ||
               op == "Softplus" || op == "Identity") {
      Then(op);
    } else {
      throw Error(Unimplemented("Shoal cannot fuse '", op, "' into it"));
    }
  }

  // Shifts and scales to mean 0 and variance 1 along `axes`.
  void ThenStandardize(const std::vector<int32_t>& axes, float epsilon) {
    const std::string along = expansion_.AddConstant(Tensor::Vector<int32_t>(axes), value_);
    const std::string x = value_;
    Then("Mean", along).Set("keep_dims", true);
    const std::string centered = Apply("Sub", {x, value_}).name();
    Then("Square");
    Then("Mean", along).Set("keep_dims", true);
    ThenWith("Add", epsilon);
    Then("Rsqrt");
    Then("Mul", centered);
  }

  float FloatAttr(const std::string& name, float otherwise) const {
    const wire::AttrValue* value = expansion_.FindAttr(name);
    return value == nullptr ? otherwise : value->f();
  }

  // Applies `fused_ops`, which must use up the inputs.
  void EndWithFusedOps() {
    if (const wire::AttrValue* fused = expansion_.FindAttr("fused_ops")) {
      for (const std::string& op : fused->list().s()) {
        if (op != "InstanceNorm") ThenFused(op);
      }
    }
    expansion_.RequireInputs(next_input_);
    expansion_.EndWithLast();
  }

 private:
  std::string Number(double number) {
    return expansion_.Add("Cast", {expansion_.AddConstant(Tensor::Scalar(number), value_)})
        .Set("SrcT", DType::kFloat64)
        .SetType("DstT", type_)
        .name();
  }

  void ThenBatchNorm() {
    const Names inputs = {value_, NextInput(), NextInput(), NextInput(), NextInput()};
    Apply("FusedBatchNormV2", inputs)
        .Set("U", DType::kFloat32)
        .Set("is_training", false)
        .Copy(expansion_.node(), {"epsilon", "data_format"});
    // That node has further outputs, which the fused one has not.
    Then("Identity");
  }

  void ThenGelu(bool is_exact) {
    const std::string x = value_;
    if (is_exact) {
      ThenWith("Mul", 1 / std::numbers::sqrt2);
      Then("Erf");
    } else {
      Then("Square");
      Then("Mul", x);
      ThenWith("Mul", 0.044715);
      Then("Add", x);
      ThenWith("Mul", std::sqrt(2 / std::numbers::pi));
      Then("Tanh");
    }
    ThenWith("Add", 1);
    ThenWith("Mul", 0.5);
    Then("Mul", x);
  }

  Expansion& expansion_;
  const wire::DataType type_;
  size_t next_input_ = 0;
  std::string value_;
};

void FusedMatMul(Expansion& expansion) {
  Chain chain(expansion);
  chain.Then("MatMul", chain.NextInput()).Copy(expansion.node(), {"transpose_a", "transpose_b"});
  chain.EndWithFusedOps();
}

void FusedBatchMatMul(Expansion& expansion) {
  Chain chain(expansion);
  chain.Then("BatchMatMulV2", chain.NextInput()).Copy(expansion.node(), {"adj_x", "adj_y"});
  chain.EndWithFusedOps();
}

void FusedConv2D(Expansion& expansion) {
  const wire::AttrValue* layout = expansion.FindAttr("filter_format");
  if (layout != nullptr && layout->s() != "HWIO") {
    throw Error(Unimplemented("Shoal has no filter_format '", layout->s(), "'"));
  }
  Chain chain(expansion);
  chain.Then("Conv2D", chain.NextInput())
      .Copy(expansion.node(),
            {"strides", "padding", "explicit_paddings", "data_format", "dilations"});
  chain.EndWithFusedOps();
}

void FusedActivation(Expansion& expansion) {
  Chain chain(expansion);
  chain.ThenFused(expansion.node().op());
  chain.EndWithFusedOps();
}

void LayerNorm(Expansion& expansion) {
  Chain chain(expansion);
  chain.ThenStandardize({-1}, chain.FloatAttr("epsilon", 0.001F));
  chain.ThenFused("Mul");
  chain.ThenFused("Add");
  chain.EndWithFusedOps();
}

void InstanceNorm(Expansion& expansion) {
  const auto& listed = expansion.Attr("reduction_axes").list().i();
  const std::vector<int32_t> axes(listed.begin(), listed.end());
  Chain chain(expansion);
  chain.ThenStandardize(axes, chain.FloatAttr("epsilon", 0.0001F));
  // The channels come last, or else second, with all the reduced axes behind them.
  std::vector<int32_t> channels = {-1};
  if (!axes.empty() && axes[0] != 1) channels.resize(1 + axes.size(), 1);
  const std::string shape = expansion.AddConstant(Tensor::Vector<int32_t>(channels), chain.value());
  for (const char* op : {"Mul", "Add"}) {
    const NewNode factor =
        expansion.Add("Reshape", {chain.NextInput(), shape}).Copy(expansion.node(), {"T"});
    chain.Then(op, factor.name());
  }
  chain.EndWithFusedOps();
}

void FusedBatchNormEx(Expansion& expansion) {
  constexpr int kOutputs = 6;
  Chain chain(expansion);
  const Names inputs = {chain.value(), chain.NextInput(), chain.NextInput(), chain.NextInput(),
                        chain.NextInput()};
  const NewNode norm = chain.Apply("FusedBatchNormV3", inputs)
                           .Copy(expansion.node(), {"U", "epsilon", "exponential_avg_factor",
                                                    "data_format", "is_training"});
  for (size_t i = inputs.size(); i < expansion.inputs().size(); ++i) chain.ThenFused("Add");
  if (const wire::AttrValue* mode = expansion.FindAttr("activation_mode"))
    chain.ThenFused(mode->s());
  Names outputs = {chain.value()};
  std::vector<wire::DataType> types(kOutputs, expansion.Attr("U").type());
  types[0] = expansion.Attr("T").type();
  for (int i = 1; i < kOutputs; ++i) outputs.push_back(norm.output(i));
  expansion.EndWithOutputs(outputs, types, {});
}

void UnaryOpsComposition(Expansion& expansion) {
  Chain chain(expansion);
  for (const std::string& op : expansion.Attr("op_names").list().s()) {
    chain.Then(op == "Inv" ? "Reciprocal" : op);
  }
  chain.EndWithFusedOps();
}

void VarHandles(Expansion& expansion) {
  const auto& containers = expansion.Attr("containers").list().s();
  const auto& names = expansion.Attr("shared_names").list().s();
  const auto& shapes = expansion.Attr("shapes").list().shape();
  const std::vector<wire::DataType> types = expansion.Types("dtypes");
  const int count = names.size();
  if (containers.size() != count || shapes.size() != count || types.size() != count) {
    throw Error(
        InvalidArgument("its lists of containers, names, types and shapes must be as long"));
  }
  Names handles;
  for (int i = 0; i < count; ++i) {
    handles.push_back(expansion.Add("VarHandleOp", expansion.control_inputs())
                          .Set("container", containers[i])
                          .Set("shared_name", names[i])
                          .SetType("dtype", types[i])
                          .Set("shape", FromMessage(shapes[i]).ValueOrThrow())
                          .name());
  }
  expansion.EndWithOutputs(handles, std::vector(count, wire::DT_RESOURCE),
                           expansion.control_inputs());
}

void ReadVariables(Expansion& expansion) {
  const std::vector<wire::DataType> types = expansion.Types("dtypes");
  expansion.RequireInputs(types.size());
  Names values;
  for (size_t i = 0; i < types.size(); ++i) {
    const Names inputs = Names{expansion.inputs()[i]} + expansion.control_inputs();
    values.push_back(expansion.Add("ReadVariableOp", inputs).SetType("dtype", types[i]).name());
  }
  expansion.EndWithOutputs(values, types, expansion.control_inputs());
}

NewNode Renamed(Expansion& expansion, std::string_view op) {
  return expansion.Add(op, expansion.inputs() + expansion.control_inputs());
}

void BatchMatMulV3(Expansion& expansion) {
  const wire::DataType type = expansion.Attr("Tout").type();
  if (expansion.Attr("Ta").type() != type || expansion.Attr("Tb").type() != type) {
    throw Error(Unimplemented("Shoal multiplies only matrices of one type"));
  }
  Renamed(expansion, "BatchMatMulV2").SetType("T", type).Copy(expansion.node(), {"adj_x", "adj_y"});
  expansion.EndWithLast();
}

// An op of Shoal's that does the same with some of the same attrs.
struct Synonym {
  std::string_view op;
  std::string_view same_as;
};

constexpr Synonym kSynonyms[] = {{"AccumulateNV2", "AddN"},   {"DebugGradientIdentity", "Identity"},
                                 {"DeepCopy", "Snapshot"},    {"GuaranteeConst", "Identity"},
                                 {"Inv", "Reciprocal"},       {"PlaceholderV2", "Placeholder"},
                                 {"_EagerConst", "Identity"}, {"_HostCast", "Cast"}};

const Synonym* FindSynonym(std::string_view op) {
  const auto* found = std::ranges::find(kSynonyms, op, &Synonym::op);
  return found == std::end(kSynonyms) ? nullptr : found;
}

void Rename(Expansion& expansion) {
  const std::string_view op = FindSynonym(expansion.node().op())->same_as;
  NewNode node = Renamed(expansion, op);
  node.Copy(expansion.node(), {"T", "N", "dtype", "SrcT", "DstT", "Truncate"});
  if (op == "Placeholder") node.Copy(expansion.node(), {"shape"});
  expansion.EndWithLast();
}

constexpr std::pair<std::string_view, CompositeRule> kRules[] = {
    {"BatchMatMulV3", BatchMatMulV3},
    {"_FusedBatchNormEx", FusedBatchNormEx},
    {"_FusedConv2D", FusedConv2D},
    {"_FusedMatMul", FusedMatMul},
    {"_MklFusedBatchMatMulV2", FusedBatchMatMul},
    {"_MklFusedInstanceNorm", InstanceNorm},
    {"_MklFusedMish", FusedActivation},
    {"_MklLayerNorm", LayerNorm},
    {"_MklSwish", FusedActivation},
    {"_ReadVariablesOp", ReadVariables},
    {"_SwitchN", ExpandSwitchN},
    {"_UnaryOpsComposition", UnaryOpsComposition},
    {"_VarHandlesOp", VarHandles}};

}  // namespace

CompositeRule FindCompositeRule(std::string_view op) {
  for (const auto& [name, rule] : kRules) {
    if (name == op) return rule;
  }
  return FindSynonym(op) != nullptr ? Rename : nullptr;
}

}  // namespace shoal
