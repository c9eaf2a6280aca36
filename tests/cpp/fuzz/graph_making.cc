// Graphs for the fuzzers. Random bytes would hardly ever get past the check of a node's types.

#include <algorithm>
#include <random>

#include "ops/builtin_ops.h"
#include "targets.h"

namespace shoal::fuzz {
namespace {

constexpr DType kFloat = DType::kFloat32;
constexpr DType kInt = DType::kInt32;

NodeDef Const(std::string name, const Tensor& value) {
  return {std::move(name), "Const", {}, "", {{"dtype", value.dtype()}, {"value", value}}};
}

// It takes those of `attrs` that its op has, so that several ops can share a list.
NodeDef Node(std::string name, std::string op, std::vector<std::string> inputs,
             const Attrs& attrs) {
  const OpSchema& schema = *BuiltinOps().Find(op);
  NodeDef node{std::move(name), std::move(op), std::move(inputs)};
  for (const auto& [attr, value] : attrs) {
    if (schema.FindAttr(attr) != nullptr) node.attrs.Set(attr, value);
  }
  return node;
}

class Varier {
 public:
  Varier(GraphDef& graph, uint32_t seed) : graph_(graph), random_(seed) {}

  void Vary() {
    if (OneIn(6)) graph_.nodes.clear();
    if (graph_.nodes.empty() || OneIn(3)) return AddOp();
    NodeDef& node = graph_.nodes[Below(graph_.nodes.size())];
    if (node.op == "Const") {
      const AttrValue* dtype = node.attrs.Find("dtype");
      if (dtype != nullptr && dtype->kind() == AttrKind::kType && CanMake(dtype->AsType()))
        node.attrs.Set("value", AnyTensor(dtype->AsType()));
    } else if (OneIn(4)) {
      node.inputs.push_back("^" + graph_.nodes[Below(graph_.nodes.size())].name);
    } else if (!node.inputs.empty() && OneIn(3)) {
      node.inputs[Below(node.inputs.size())] = graph_.nodes[Below(graph_.nodes.size())].name;
    } else if (const OpSchema* op = BuiltinOps().Find(node.op); op && !op->attrs.empty()) {
      const AttrSchema& attr = op->attrs[Below(op->attrs.size())];
      node.attrs.Set(attr.name, AnyValue(attr));
    }
  }

 private:
  static bool CanMake(DType dtype) { return IsPlain(dtype) || dtype == DType::kString; }
  size_t Below(size_t limit) { return random_() % limit; }
  bool OneIn(size_t count) { return Below(count) == 0; }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }
  template <typename Make>
  auto ListOf(size_t size, const Make& make) {
    std::vector<decltype(make())> list;
    while (list.size() < size) list.push_back(make());
    return list;
  }

  int64_t AnyInt() {
    if (!OneIn(8)) return Pick<int64_t>({0, 0, 1, 1, 1, 2, 2, 3, -1});
    return Pick<int64_t>({-2, 5, 255, 1 << 16, 1 << 30, INT32_MAX, INT32_MIN, int64_t{1} << 32,
                          int64_t{1} << 62, INT64_MAX, INT64_MIN});
  }
  float AnyFloat() {
    using Limits = std::numeric_limits<float>;
    return Pick<float>({0, 1, -1, 0.5F, 3, 1e30F, 1e-30F, Limits::infinity(), Limits::quiet_NaN()});
  }
  std::string AnyString() {
    return Pick<const char*>(
        {"", "a", "b", "SAME", "VALID", "EXPLICIT", "NHWC", "NCHW", "SUM", "%s", "-12", "(a*)"});
  }
  Shape AnyShape() {
    if (OneIn(3)) return last_shape_;
    Shape shape;
    for (int rank = Pick({0, 0, 0, 1, 1, 1, 2, 2, 3, 4, 4}); rank > 0; --rank)
      shape.Append(Pick({0, 1, 1, 1, 2, 2, 2, 2, 3, 4}));
    // An empty tensor can be very long at no cost.
    if (shape.num_elements() == 0 && OneIn(3)) shape.Insert(Below(shape.rank() + 1), 1LL << 40);
    return last_shape_ = shape;
  }
  DType AnyType(TypeSet allowed) {
    const DType usual = Pick({kFloat, kInt, DType::kInt64});
    if (allowed.Has(usual) && !OneIn(3)) return usual;
    while (true) {
      const std::optional<DType> dtype = DTypeFromNumber(static_cast<int64_t>(Below(32)));
      if (dtype && allowed.Has(*dtype)) return *dtype;
    }
  }

  Tensor AnyTensor(DType dtype) {
    Tensor tensor = Tensor::Zeros(dtype, AnyShape());
    for (int64_t i = 0; i < tensor.size(); ++i) {
      if (dtype == DType::kString) {
        tensor.SetString(i, AnyString());
      } else if (dtype == kFloat) {
        tensor.mutable_data<float>()[i] = AnyFloat();
      } else if (dtype == DType::kFloat64) {
        tensor.mutable_data<double>()[i] = AnyFloat();
      } else {
        const int64_t bits = dtype == DType::kBool ? int64_t{OneIn(2)} : AnyInt();
        std::copy_n(reinterpret_cast<const char*>(&bits), SizeOf(dtype),
                    tensor.mutable_data<char>() + i * SizeOf(dtype));
      }
    }
    return tensor;
  }

  AttrValue AnyValue(const AttrSchema& attr) {
    const auto size = Pick<size_t>({0, 1, 1, 1, 2, 4, 4});
    switch (attr.kind) {
      case AttrKind::kInt:
        return attr.minimum && !OneIn(8) ? *attr.minimum + Pick({0, 1, 2}) : AnyInt();
      case AttrKind::kFloat:
        return AnyFloat();
      case AttrKind::kBool:
        return OneIn(2);
      case AttrKind::kType:
        return AnyType(attr.allowed_types);
      case AttrKind::kString:
        return AnyString();
      case AttrKind::kShape:
        return OneIn(3) ? PartialShape::Unknown() : AnyShape();
      case AttrKind::kTensor:
        return AnyTensor(kFloat);
      case AttrKind::kTypes:
        return ListOf(size, [&] { return AnyType(attr.allowed_types); });
      case AttrKind::kShapes:
        return ListOf(size, [&] { return PartialShape(AnyShape()); });
      case AttrKind::kStrings:
        return ListOf(size, [&] { return AnyString(); });
      case AttrKind::kInts:
        return ListOf(size, [&] { return OneIn(2) ? 1 : AnyInt(); });
      default:
        return std::vector<int64_t>();
    }
  }

  std::string Add(NodeDef node) {
    node.name = StrCat("n", graph_.nodes.size());
    return graph_.nodes.emplace_back(std::move(node)).name;
  }

  std::vector<std::string> OutputsOfType(EdgeType type) const {
    std::vector<std::string> found;
    for (const NodeDef& node : graph_.nodes) {
      const OpSchema* op = BuiltinOps().Find(node.op);
      if (op == nullptr) continue;
      Attrs attrs = node.attrs;
      const Result<Signature> types = ResolveSignature(*op, attrs);
      for (size_t i = 0; types.ok() && i < std::min<size_t>(types->outputs.size(), 4); ++i) {
        if (types->outputs[i] == type) found.push_back(StrCat(node.name, ':', i));
      }
    }
    return found;
  }

  // A variable that has a value by the time that `user` runs.
  std::string AddVariable(EdgeType type, DType dtype, std::vector<std::string>& before_user) {
    const Tensor value = AnyTensor(CanMake(dtype) ? dtype : kFloat);
    const Attrs attrs = {{"dtype", value.dtype()}, {"T", value.dtype()}, {"shape", value.shape()}};
    std::string variable = Add(Node("", type.is_ref ? "VariableV2" : "VarHandleOp", {}, attrs));
    const std::vector<std::string> inputs = {variable, Add(Const("", value))};
    before_user.push_back(
        "^" + Add(Node("", type.is_ref ? "Assign" : "AssignVariableOp", inputs, attrs)));
    return variable;
  }

  void AddOp() {
    static const std::vector<const OpDefinition*> ops = BuiltinOps().All();
    const OpDefinition& op = *ops[Below(ops.size())];
    NodeDef node = {.op = op.name};
    DType held = kFloat;
    for (const AttrSchema& attr : op.attrs) {
      if (attr.default_value && !OneIn(3)) continue;
      const AttrValue value = AnyValue(attr);
      if (attr.name == "T" || attr.name == "dtype")
        held = value.kind() == AttrKind::kType ? value.AsType() : held;
      node.attrs.Set(attr.name, value);
    }
    Attrs attrs = node.attrs;
    const Result<Signature> types = ResolveSignature(op, attrs);
    if (op.waits_for_files || !types.ok() || types->inputs.size() > 16) return;
    std::vector<std::string> controls;
    for (const EdgeType type : types->inputs) {
      const bool is_state = type.is_ref || !CanMake(type.dtype);
      const std::vector<std::string> known = OutputsOfType(type);
      if (!known.empty() && OneIn(2)) {
        node.inputs.push_back(known[Below(known.size())]);
      } else if (is_state) {
        node.inputs.push_back(AddVariable(type, type.is_ref ? type.dtype : held, controls));
      } else {
        node.inputs.push_back(Add(Const("", AnyTensor(type.dtype))));
      }
    }
    node.inputs.insert(node.inputs.end(), controls.begin(), controls.end());
    Add(std::move(node));
  }

  GraphDef& graph_;
  std::minstd_rand random_;
  Shape last_shape_;
};

}  // namespace

void Vary(GraphDef& graph, uint32_t seed) { Varier(graph, seed).Vary(); }

std::vector<GraphDef> SampleGraphs() {
  const Attrs floats = {{"T", kFloat}};
  const Attrs ints = {{"T", kInt}};
  const Attrs two_ints = {{"T", kInt}, {"N", 2}};
  const NodeDef x = Const("x", Tensor::Of<float>({2, 2}, {1, 2, 3, 4}));
  const NodeDef one = Const("one", Tensor::Scalar(1));
  const NodeDef two = Const("two", Tensor::Scalar(2));
  const auto enter = [](const std::string& name, bool is_constant) {
    return Node(name + "_in", "Enter", {name},
                {{"T", kInt}, {"frame_name", "loop"}, {"is_constant", is_constant}});
  };
  const Attrs variable = {{"dtype", kFloat}, {"shape", Shape{2, 2}}};
  const std::vector<DType> one_float = {kFloat};
  const Attrs components = {{"component_types", one_float},
                            {"Tcomponents", one_float},
                            {"shapes", std::vector{PartialShape{2}}}};
  const Attrs elements = {{"dtype", kFloat}, {"T", kFloat}, {"elem_type", kFloat}};
  return {{{x, Node("v", "VariableV2", {}, variable), Node("set", "Assign", {"v", "x"}, floats),
            Node("product", "MatMul", {"set", "x"}, floats),
            Node("tanh", "Tanh", {"product"}, floats), Node("sum", "Add", {"tanh", "x"}, floats),
            Node("update", "AssignSub", {"v", "sum"}, floats)}},
          {{one, Const("no", Tensor::Scalar(false)), Node("switch", "Switch", {"one", "no"}, ints),
            Node("minus", "Neg", {"switch:1"}, ints),
            Node("merge", "Merge", {"switch", "minus"}, two_ints)}},
          {{one, two, enter("one", false), enter("two", true),
            Node("i", "Merge", {"one_in", "next"}, two_ints),
            Node("small", "LessEqual", {"i", "two_in"}, ints),
            Node("go", "LoopCond", {"small"}, {}), Node("switch", "Switch", {"i", "go"}, ints),
            Node("sum", "Add", {"switch:1", "two_in"}, ints),
            Node("next", "NextIteration", {"sum"}, ints), Node("exit", "Exit", {"switch"}, ints)}},
          {{x, two, Node("queue", "FIFOQueueV2", {}, components),
            Node("put", "QueueEnqueueManyV2", {"queue", "x"}, components),
            Node("take", "QueueDequeueManyV2", {"queue", "two", "^put"}, components)}},
          {{x, one, two, Node("array", "TensorArrayV3", {"two"}, elements),
            Node("write", "TensorArrayWriteV3", {"array", "one", "x", "array:1"}, elements),
            Node("read", "TensorArrayReadV3", {"array", "one", "write"}, elements)}},
          {{x, two, Node("stack", "StackV2", {"two"}, elements),
            Node("push", "StackPushV2", {"stack", "x"}, elements),
            Node("pop", "StackPopV2", {"stack", "^push"}, elements)}}};
}

}  // namespace shoal::fuzz
