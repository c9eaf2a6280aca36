#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shoal/graph.h"
#include "shoal/initializers.h"

namespace shoal {

namespace detail {
struct VariableState;
}  // namespace detail

struct VariableOptions {
  // Goes under the name scope and is made unique, unless it ends in '/'.
  std::string name = "Variable";
  // By default the initial value's, or float32 for an Initializer.
  DType dtype = DType::kInvalid;
  bool trainable = true;
  // A VarHandleOp rather than a VariableV2: a value that was read never changes afterwards.
  bool use_resource = false;
  // The initial value's shape must be fully known, and is the variable's.
  bool validate_shape = true;
  // If not empty, value() is one copy on this device.
  std::string caching_device;
};

// Where a part lies in a partitioned variable.
struct VariableSlice {
  std::string full_name;
  Shape full_shape;
  std::vector<int64_t> offset;
  Shape shape;
};

// A tensor that a task keeps between steps, shared by name with every session. A handle, like
// Operation. Its own nodes are built outside any branch, loop or control dependency. An initial
// value that reads other variables reads their InitializedValue().
class Variable {
 public:
  Variable() = default;
  Variable(const Graph& graph, const Input& initial_value, const VariableOptions& options = {});
  // Without this, a literal 0 could be a null function too.
  template <std::integral T>
  Variable(const Graph& graph, T initial_value, const VariableOptions& options = {})
      : Variable(graph, Input(initial_value), options) {}
  // These two compute the initial value on the variable's own device.
  Variable(const Graph& graph, const std::function<Output()>& initial_value,
           const VariableOptions& options = {});
  Variable(const Graph& graph, const Shape& shape, const Initializer& initializer,
           const VariableOptions& options = {});
  // A variable whose nodes were imported. `snapshot` is its "read" tensor; `initial_value` may be
  // null.
  static Variable FromNodes(Output handle, Operation initializer, Output snapshot,
                            Output initial_value, bool trainable);

  explicit operator bool() const { return state_ != nullptr; }
  bool operator==(const Variable& other) const = default;

  Graph graph() const { return op().graph(); }
  Operation op() const { return handle().op(); }
  const std::string& name() const { return op().name(); }
  // The ref, or the resource handle, that update ops take.
  Output handle() const;
  DType dtype() const;
  PartialShape shape() const;
  void set_shape(const PartialShape& shape) const;
  bool is_resource() const;
  // Whether it is a shard of an EmbeddingVariable, or a slot in that shard's rows. Its shape is
  // then
  // [?, dim], and only its rows can be read and updated. An update gives its number of rows.
  bool is_growing() const;
  bool trainable() const;
  Operation initializer() const;
  Output initial_value() const;
  // An initializer op that was built earlier, such as GlobalVariablesInitializer's, does not
  // change.
  void set_initializer(Operation initializer, Output initial_value) const;
  // The read that was built with it, for fetching.
  Output snapshot() const;
  // Null unless it is a part of a larger variable.
  const VariableSlice* slice() const;
  void set_slice(VariableSlice slice) const;
  // The variable for which CreateSlot made this one; null for any other.
  Variable primary() const;

  // The value as an operand: a ref variable's snapshot, or a new read of a resource.
  Output value() const;
  operator Output() const { return value(); }
  // A new read, which obeys the current control dependencies.
  Output Read() const;
  // Some rows, gathered on the variable's device.
  Output SparseRead(const Input& indices, std::string_view name = {}) const;
  Output IsInitialized() const;
  // Its value if it has one, and otherwise its initial value.
  Output InitializedValue() const;

  // These give the value after the update.
  Output Assign(const Input& value, std::string_view name = {}) const;
  Output AssignAdd(const Input& delta, std::string_view name = {}) const;
  Output AssignSub(const Input& delta, std::string_view name = {}) const;
  Output ScatterUpdate(const Input& indices, const Input& rows, std::string_view name = {}) const;
  Output ScatterAdd(const Input& indices, const Input& rows, std::string_view name = {}) const;
  Output ScatterSub(const Input& indices, const Input& rows, std::string_view name = {}) const;

  // Adds the update `op`, such as "AssignAdd", "ScatterSub" or "ApplyAdam", or its counterpart for
  // resources. `operands` follow the variable itself.
  Operation Update(std::string_view op, std::vector<Input> operands, Attrs attrs = {},
                   std::string_view name = {}) const;
  Output ValueAfter(const Operation& update) const;

 private:
  friend Variable CreateSlot(const Variable&, std::string_view, const Initializer&, DType,
                             const std::optional<PartialShape>&);

  detail::VariableState* state_ = nullptr;
};

// In order of creation.
std::vector<Variable> GlobalVariables(const Graph& graph);
std::vector<Variable> TrainableVariables(const Graph& graph);
Operation VariablesInitializer(const Graph& graph, const std::vector<Variable>& variables,
                               std::string_view name = "init");
Operation GlobalVariablesInitializer(const Graph& graph);

// Library code, such as an optimizer, makes its variables with GetVariable. If the graph has a
// VariableGetter, that makes them instead: this is how Python's variable scopes and collections see
// them. `shape` is not fully known only if the initializer ignores it.
using VariableGetter =
    std::function<Variable(const PartialShape& shape, const Initializer&, const VariableOptions&)>;
void SetVariableGetter(const Graph& graph, VariableGetter getter);
// A slot in the rows of a growing table is never made by the getter. This is told of it instead.
void SetSlotObserver(const Graph& graph, std::function<void(const Variable&)> observer);
Variable GetVariable(const Graph& graph, const PartialShape& shape, const Initializer& initializer,
                     const VariableOptions& options);

// An untrainable companion "<primary>/<name>", of the same kind, on the same device and by default
// of the same shape. If `primary` is a part of a larger variable, so is a slot that has its size
// along the axis that is cut. If `primary` is growing, a slot of the usual shape, or of a row's,
// lies in its rows, and `initializer` gives one row.
Variable CreateSlot(const Variable& primary, std::string_view name,
                    const Initializer& initializer = initializers::Zeros(),
                    DType dtype = DType::kInvalid,
                    const std::optional<PartialShape>& shape = std::nullopt);
// What checkpoints call the whole of which the slot `slot_name` of `part` is a part.
std::string WholeSlotName(const Variable& part, std::string_view slot_name);

// Gives the number of parts along each axis. Only one axis may have more than one.
using Partitioner = std::function<std::vector<int64_t>(const Shape&, DType)>;

Partitioner FixedSizePartitioner(int64_t num_shards, int axis = 0);
// As few parts as keep each within `max_shard_bytes`. `max_shards` 0 means no limit.
Partitioner VariableAxisSizePartitioner(int64_t max_shard_bytes, int axis = 0,
                                        int64_t bytes_per_string = 16, int64_t max_shards = 0);
// As many parts, up to `max_partitions`, as keep each at about `min_slice_bytes` or more.
Partitioner MinMaxPartitioner(int64_t max_partitions, int axis = 0,
                              int64_t min_slice_bytes = 256 << 10, int64_t bytes_per_string = 16);

// Cuts `shape` into `partitions`, as evenly as can be and with the larger parts first.
std::vector<VariableSlice> SliceVariable(const std::string& full_name, const Shape& shape,
                                         const std::vector<int64_t>& partitions);

// One large variable kept as parts "<name>/part_<i>", which may sit on different tasks.
class PartitionedVariable {
 public:
  PartitionedVariable(const Graph& graph, const Shape& shape, const Initializer& initializer,
                      const Partitioner& partitioner, const VariableOptions& options = {});
  // From parts that have their slices, in order.
  explicit PartitionedVariable(std::vector<Variable> parts);

  const std::vector<Variable>& parts() const { return parts_; }
  const std::string& name() const { return parts_.front().slice()->full_name; }
  const Shape& shape() const { return parts_.front().slice()->full_shape; }
  DType dtype() const { return parts_.front().dtype(); }
  // The axis that is cut.
  int axis() const;

  // The parts, joined. Like a single ref variable's value, that of ref parts does not make the
  // current control dependencies run, unless they may change a part.
  Output value() const;
  operator Output() const { return value(); }

 private:
  std::vector<Variable> parts_;
};

}  // namespace shoal
