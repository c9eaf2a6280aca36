#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "shoal/attrs.h"
#include "shoal/graph_def.h"
#include "shoal/status.h"

namespace shoal {

class Graph;
class Output;

namespace detail {
struct GraphState;
struct NodeState;
struct SavedScope;
}  // namespace detail

// An operand of the wrong element type; its code is kInvalidArgument. While a graph is built, any
// other bad argument is a plain Error(kInvalidArgument), an unknown op or a missing gradient is
// kNotFound, and a change to a finalized graph is kFailedPrecondition.
class TypeError : public Error {
 public:
  using Error::Error;
};

// A node. Like a pointer, it is free to copy, may be null, and is good for as long as its graph has
// a Graph handle or a Session.
class Operation {
 public:
  Operation() = default;
  explicit Operation(detail::NodeState* node) : node_(node) {}

  explicit operator bool() const { return node_ != nullptr; }
  bool operator==(const Operation& other) const = default;

  Graph graph() const;
  // Its position in the graph, counted from 0 in order of creation.
  int id() const;
  const std::string& name() const;
  // The op's name, such as "MatMul".
  const std::string& type() const;
  // The device that was asked for.
  const std::string& device() const;
  // With their defaults.
  const Attrs& attrs() const;

  int num_inputs() const;
  Output input(int index) const;
  std::vector<Output> inputs() const;
  std::vector<Operation> control_inputs() const;
  int num_outputs() const;
  Output output(int index = 0) const;
  std::vector<Output> outputs() const;
  // The "loc:@" labels of `_class`, or this node's own if it has none.
  std::vector<std::string> colocation_groups() const;
  NodeDef ToNodeDef() const;

  // A session that has already run since this node was built does not see these changes.
  void set_device(std::string_view device) const;
  void SetAttr(std::string_view name, AttrValue value) const;
  void AddControlInput(const Operation& before) const;

  detail::NodeState* state() const { return node_; }

 private:
  detail::NodeState* node_ = nullptr;
};

// A tensor that a node will produce. A handle, like Operation.
class Output {
 public:
  Output() = default;
  Output(Operation op, int index) : op_(op), index_(index) {}

  explicit operator bool() const { return static_cast<bool>(op_); }
  bool operator==(const Output& other) const = default;

  Graph graph() const;
  Operation op() const { return op_; }
  int index() const { return index_; }
  // "node:0".
  std::string name() const;
  DType dtype() const;
  // Whether it is a ref variable itself, which an op may update.
  bool is_ref() const;
  PartialShape shape() const;
  // Adds to what is known of the shape. Throws Error(kInvalidArgument) if the two disagree.
  void set_shape(const PartialShape& shape) const;
  // One entry for each input that it feeds.
  std::vector<Operation> consumers() const;

 private:
  Operation op_;
  int index_ = 0;
};

// Whatever stands for an Output, such as a Variable.
template <typename T>
concept Symbolic = std::is_convertible_v<const T&, Output>;

// An op's operand: an Output, or a value that becomes a Const node. A Tensor keeps its type. Plain
// numbers take the type that the op needs, and otherwise int32 or float32, as in Python.
class Input {
 public:
  template <Symbolic T>
  Input(const T& symbol) : output_(symbol) {}
  Input(Tensor value) : value_(std::move(value)) {}
  template <typename T>
  requires std::is_arithmetic_v<T> Input(T number)
      : value_(Tensor::Scalar(number)), adapts_(true) {}
  template <typename T>
  requires std::is_arithmetic_v<T> Input(std::initializer_list<T> numbers)
      : value_(Tensor::Vector(numbers)), adapts_(true) {}
  Input(std::initializer_list<int64_t> numbers) : value_(Tensor::Vector(numbers)), adapts_(true) {}
  Input(const std::vector<int64_t>& numbers);
  Input(const Shape& dims);
  Input(const char* text);
  Input(std::string text);

  // Null for a value.
  const Output& output() const { return output_; }
  bool adapts() const { return adapts_; }
  // The type that it has unless the op needs another.
  DType dtype() const;
  // A value's elements as `dtype`. Throws TypeError if they are not of that kind or do not fit.
  Tensor ValueAs(DType dtype) const;

 private:
  Output output_;
  Tensor value_;
  bool adapts_ = false;
};

// Keeps a setting of one graph in force, on the thread that made it, until it is destroyed:
//   const Scope on_ps = graph.Device("/job:ps/task:0");
class [[nodiscard]] Scope {
 public:
  Scope();
  explicit Scope(std::unique_ptr<detail::SavedScope> saved);
  Scope(Scope&& other) noexcept;
  Scope& operator=(Scope&& other) noexcept;
  ~Scope();

  // Ends it early.
  void Exit();

 private:
  std::unique_ptr<detail::SavedScope> saved_;
};

// Gives a new node's device. The node's device() is what the scopes inside this one chose. It is
// called with no lock held, and for every node, those of gradients and loops too.
using DeviceFunction = std::function<std::string(const Operation&)>;

// A dataflow graph, which only grows. Copies share it. Thread-safe; each thread has its own scopes.
class Graph {
 public:
  Graph();
  explicit Graph(std::shared_ptr<detail::GraphState> state) : state_(std::move(state)) {}

  bool operator==(const Graph& other) const = default;

  // Adds a node under the current scopes, and infers its output shapes. `inputs` is flat: the
  // members of a list follow one another. Type and count attrs come from the inputs unless given.
  // `name`, by default the op's, is made unique; one that ends in '/' is the node's whole name.
  Operation AddOp(std::string_view op, const std::vector<Input>& inputs = {}, Attrs attrs = {},
                  std::string_view name = {}) const;

  int num_operations() const;
  // By id.
  Operation operation(int id) const;
  std::vector<Operation> operations() const;
  // Null if there is none.
  Operation FindOperation(std::string_view name) const;
  // "node:1", or "node" for output 0. Null if there is none.
  Output FindOutput(std::string_view name) const;

  // Puts "name/", made unique, in front of new names. A name that ends in '/' replaces the whole
  // prefix as it is, and an empty one clears it.
  Scope NameScope(std::string_view name) const;
  // Fills in the parts of a new node's device that inner scopes leave open.
  Scope Device(std::string_view device) const;
  Scope Device(DeviceFunction function) const;
  // Hides the enclosing device scopes.
  Scope ClearDevice() const;
  // Places new nodes with `op`. Hides the enclosing device scopes and, with `ignore_existing`, the
  // enclosing colocations; only then may `op` be null.
  Scope ColocateWith(const Operation& op, bool ignore_existing = false) const;
  // New nodes run after `ops`.
  Scope ControlDependencies(std::vector<Operation> ops) const;
  // Hides the enclosing control dependencies, branches and loops.
  Scope ClearControlDependencies() const;
  // The container of new variables and queues.
  Scope Container(std::string_view name) const;
  // For nodes that set up state, which must not end up in a branch or a loop.
  Scope InitScope() const { return ClearControlDependencies(); }

  // The current prefix, with its final '/', or "".
  std::string name_scope() const;
  std::string container() const;
  // The prefix and `name`, with "_1", "_2"... added if that is taken, ignoring case.
  std::string UniqueName(std::string_view name, bool mark_as_used = true) const;

  // Makes the random ops that are built afterwards repeatable.
  void set_seed(std::optional<int64_t> seed) const;
  std::optional<int64_t> seed() const;

  // Refuses new nodes from now on.
  void Finalize(bool finalized = true) const;
  bool finalized() const;

  // Adds all of `def`'s nodes or, on failure, none, and returns them in the order given. Each name
  // gets the current prefix and is made unique. Device, colocation and control scopes apply. Each
  // pair of `input_map` replaces uses of a tensor of `def` ("node:0", "^node") by one of this
  // graph.
  std::vector<Operation> Import(
      const GraphDef& def, const std::vector<std::pair<std::string, Output>>& input_map = {}) const;
  GraphDef ToGraphDef() const;

  void PreventFeeding(const Output& output) const;
  void PreventFetching(const Operation& op) const;
  bool IsFeedable(const Output& output) const;
  // False inside a branch or a loop.
  bool IsFetchable(const Operation& op) const;

  detail::GraphState& state() const { return *state_; }

 private:
  std::shared_ptr<detail::GraphState> state_;
};

// The tensor's value, if it is small or a Const and follows from constants and known shapes alone.
std::optional<Tensor> ConstantValue(const Output& output);
// An integer vector read as a shape, as far as its elements are known.
PartialShape ConstantValueAsShape(const Output& output);

struct ReplicaDeviceOptions {
  int ps_tasks = 0;
  std::string ps_device = "/job:ps";
  std::string worker_device = "/job:worker";
  // If false, a node that has any device of its own is left alone.
  bool merge_devices = true;
  // The ops that go to the ps tasks; by default, those that declare a variable.
  std::optional<std::vector<std::string>> ps_ops;
  // Chooses the ps task for such a node; by default, each in turn.
  std::function<int(const Operation&)> ps_strategy;
};

// Deals variables to the ps tasks, and gives every other node to the worker. What an inner device
// scope has set stays.
DeviceFunction ReplicaDeviceSetter(const ReplicaDeviceOptions& options);

}  // namespace shoal

template <>
struct std::hash<shoal::Operation> {
  size_t operator()(const shoal::Operation& op) const { return hash<void*>()(op.state()); }
};
template <>
struct std::hash<shoal::Output> {
  size_t operator()(const shoal::Output& output) const {
    return hash<shoal::Operation>()(output.op()) + static_cast<size_t>(output.index());
  }
};
