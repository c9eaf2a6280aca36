#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/errors.h"
#include "graph/op_schema.h"
#include "kernel/function_runner.h"
#include "shoal/tensor.h"

namespace shoal {

class FilePolicy;
class Resource;
class ResourceStore;
class Table;
class VariableCell;
struct ResourceKey;

// What one session may use of the task that it runs on.
struct TaskScope {
  // "/job:ps/task:0" and "/job:ps/replica:0/task:0/device:CPU:0".
  std::string task;
  std::string device;
  // What an empty `container` attr means: the job's name.
  std::string default_container;
  // The task's resources, and those that end with the session, such as queues without shared_name.
  std::shared_ptr<ResourceStore> shared;
  std::shared_ptr<ResourceStore> session;
  // Holds for the ops that wait for files. With null, the process's policy does.
  std::shared_ptr<const FilePolicy> files;
  FunctionCompiler compile_function;
  // Whether a kernel may rewrite the functions that it calls.
  bool optimizes = true;
};

// A node, as its kernel sees it. The attrs are checked and have their defaults.
struct KernelNode {
  // (container, kind, shared_name or else the node's name), from the attrs of those names.
  Result<ResourceKey> KeyFromAttrs(std::string_view kind) const;
  // The function in that attr, ready to be called. Compile it once, when the kernel is made.
  Result<std::shared_ptr<const FunctionRunner>> CompileFunction(std::string_view attr) const;

  std::string name;
  Attrs attrs;
  Signature types;
  std::shared_ptr<const TaskScope> scope;
};

// What travels along an edge: a tensor, a variable that is read by whoever needs its value, or
// neither if the edge is dead.
struct Token {
  bool is_live() const { return variable != nullptr || tensor.has_value(); }
  void Reset() {
    tensor.Reset();
    variable = nullptr;
  }

  Tensor tensor;
  VariableCell* variable = nullptr;
};

// Ends the run of a node that called KernelContext::Suspend.
class Resumption {
 public:
  virtual ~Resumption() = default;
  // Call it exactly once, from any thread, with no lock held: the nodes that follow may run in it.
  virtual void Finish(Result<std::vector<Tensor>> outputs) = 0;
  // Whether the kernel is about to be cancelled, so that whatever it were given now would be lost.
  // Ask only before Finish; a lock may be held.
  virtual bool is_abandoned() const = 0;
};

// What a kernel may use of its step.
class StepScope {
 public:
  virtual ~StepScope() = default;
  // Resources that end with the step on this task.
  virtual ResourceStore& step_resources() = 0;
};

// One run of one node.
class KernelContext {
 public:
  class Suspender {
   public:
    virtual ~Suspender() = default;
    virtual std::shared_ptr<Resumption> Suspend(std::function<void()> cancel) = 0;
  };

  KernelContext(const KernelNode& node, std::span<Token> inputs, std::span<Token> outputs,
                StepScope* step = nullptr, Suspender* suspender = nullptr)
      : node_(node), inputs_(inputs), outputs_(outputs), step_(step), suspender_(suspender) {}

  const KernelNode& node() const { return node_; }
  const Attrs& attrs() const { return node_.attrs; }
  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  int num_outputs() const { return static_cast<int>(outputs_.size()); }

  // It has the type that the schema says.
  const Tensor& input(int index) const { return inputs_[index].tensor; }
  // Moves the input out, so that the kernel may write to it if it IsExclusive().
  Tensor TakeInput(int index) { return std::move(inputs_[index].tensor); }
  // The variable behind an input that takes a ref or a variable's handle.
  Result<VariableCell*> InputVariable(int index);
  // The same for any kind of table.
  Result<Table*> InputTable(int index);
  // The variable that stands in for an input's tensor, or null. One does at a ref input, and may at
  // an input that the op names in TakesVariablesUnread.
  VariableCell* unread_variable(int index) const { return inputs_[index].variable; }
  // The resource behind an input that takes a handle; it lives at least as long as this run.
  // Fails if it is gone, on another task or of another class.
  template <typename R>
  Result<R*> InputResource(int index) {
    SHOAL_ASSIGN_OR_RETURN(Resource * resource, ResolveHandle(index));
    if (R* typed = dynamic_cast<R*>(resource)) return typed;
    return WrongResourceKind(*resource);
  }

  // What the shape rule has just worked out. Throws Error if that is not fully known.
  Shape output_shape(int index = 0) const { return shapes_[index].ToShape(); }
  // Sets an output to a new tensor of the schema's type, and returns it for filling in.
  Tensor& Allocate(int index = 0) { return Allocate(index, output_shape(index)); }
  Tensor& Allocate(int index, Shape shape) {
    if (!places_.empty() && places_[index].has_value() && places_[index].shape() == shape)
        [[unlikely]]
      return outputs_[index].tensor = places_[index];
    return outputs_[index].tensor = Tensor(node_.types.outputs[index].dtype, std::move(shape));
  }
  // The memory where the caller wants an output of that shape, to save itself a copy; no value if
  // it has no such wish. A kernel may write to it and output it, or ignore it.
  Tensor PlaceOf(int index, const Shape& shape) const {
    return !places_.empty() && places_[index].shape() == shape ? places_[index] : Tensor();
  }
  Tensor PlaceOf(int index) const { return places_.empty() ? Tensor() : places_[index]; }
  // For the caller. They are by output, and of the outputs' types.
  void set_places(std::span<const Tensor> places) { places_ = places; }
  void SetOutput(int index, Tensor value) { outputs_[index].tensor = std::move(value); }
  // For a ref output. A kernel of this session must own the variable.
  void SetOutput(int index, VariableCell* variable) { outputs_[index].variable = variable; }

  ResourceStore& step_resources() { return step_->step_resources(); }

  // Leaves the node unfinished, holding no thread, when Compute returns OK; the inputs go then.
  // If the step fails first, `cancel` is called once, with no lock held, and must bring about the
  // Finish unless that is already under way. Suspend itself may be called under a lock.
  std::shared_ptr<Resumption> Suspend(std::function<void()> cancel) {
    return suspender_->Suspend(std::move(cancel));
  }

 private:
  friend class BoundKernel;
  Result<Resource*> ResolveHandle(int index);
  static Status WrongResourceKind(const Resource& resource);

  const KernelNode& node_;
  std::span<Token> inputs_;
  std::span<Token> outputs_;
  std::span<const PartialShape> shapes_;
  std::span<const Tensor> places_;
  StepScope* step_;
  Suspender* suspender_;
};

// A kernel with state, or with attrs worth parsing once. Steps overlap, so Compute must be
// thread-safe. A stateful op has one Kernel per session and node name, whatever the plan.
//
// Compute sets every output, or fails with the cause alone: the executor adds the node and the
// task. It treats a thrown Error, as from Tensor and Shape, like a returned Status.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual Status Compute(KernelContext& context) = 0;
  // If all that Compute ever does is to output one variable, that variable, so the call is spared.
  virtual VariableCell* FixedVariable() const { return nullptr; }
};

using KernelFunction = Status (*)(KernelContext&);
using KernelFactory = std::function<Result<std::unique_ptr<Kernel>>(const KernelNode&)>;
// Roughly how many elements a run touches, judged before the shape rule has checked the inputs. A
// ref input holds no tensor then. Cheap runs happen on whichever thread made them ready, even the
// one that reads the network.
using CostRule = int64_t (*)(const KernelContext&);

}  // namespace shoal
