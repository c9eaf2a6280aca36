#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/shape_context.h"
#include "shoal/attrs.h"
#include "shoal/status.h"
#include "tensor/type_set.h"

namespace shoal {

// The type and the count of the tensors behind one named input or output. Its strings are literals.
struct ArgType {
  constexpr ArgType(DType dtype) : fixed(dtype) {}
  constexpr ArgType(const char* attr) : type_attr(attr) {}

  DType fixed = DType::kInvalid;
  // If not empty: the attr that gives the type, or with `is_type_list` one type per tensor.
  std::string_view type_attr;
  // If not empty: the attr that gives how many tensors there are.
  std::string_view count_attr;
  bool is_type_list = false;
  bool is_ref = false;
};

// A variable itself rather than its value.
constexpr ArgType Ref(ArgType type) {
  type.is_ref = true;
  return type;
}
constexpr ArgType Repeated(const char* count_attr, ArgType type) {
  type.count_attr = count_attr;
  return type;
}
constexpr ArgType TypeList(const char* attr) {
  ArgType type(attr);
  type.is_type_list = true;
  return type;
}

struct ArgSchema {
  std::string_view name;
  ArgType type;
};

struct AttrSchema {
  std::string_view name;
  AttrKind kind = AttrKind::kInt;
  std::optional<AttrValue> default_value;
  // For a type or a list of types.
  TypeSet allowed_types = kAllTypes;
  // For an int, or for the length of a list.
  std::optional<int64_t> minimum;
};

// The ops that the planner and the executor themselves give meaning to.
enum class OpRole : uint8_t {
  kOrdinary,
  kConst,
  kPlaceholder,
  kIdentity,
  kNoOp,
  kControlTrigger,
  kSwitch,
  kMerge,
  kEnter,
  kExit,
  kNextIteration,
  kLoopCond,
  kFeed,
  kFetch,
  kSend,
  kRecv,
};

// Who defines an op, and so which graphs may have it.
enum class OpOrigin : uint8_t {
  kTensorFlow,
  // Any graph may have it, but TensorFlow cannot run or load that graph.
  kShoal,
  // Only a plan may have it. Its name starts with an underscore, and means nothing to TensorFlow.
  kPlanner,
};

// What a run of an op does besides giving its outputs, from least to most.
enum class OpEffects : uint8_t {
  // Also for an op that may fail, or that reads what is not meant to change, such as a file.
  kNone,
  kReadsState,
  kChangesState,
};

// What a graph needs to know of an op. The names and defaults are TensorFlow's.
struct OpSchema {
  const AttrSchema* FindAttr(std::string_view attr) const;
  // Leaves aside the functions that it calls.
  OpEffects effects() const { return is_stateful ? effects_if_stateful : OpEffects::kNone; }

  std::string name;
  std::string_view doc;
  std::vector<ArgSchema> inputs;
  std::vector<ArgSchema> outputs;
  std::vector<AttrSchema> attrs;
  ShapeRule shape_rule = nullptr;
  OpRole role = OpRole::kOrdinary;
  OpOrigin origin = OpOrigin::kTensorFlow;
  // It has effects, or its outputs depend on more than its inputs: it is never folded or merged.
  bool is_stateful = false;
  OpEffects effects_if_stateful = OpEffects::kChangesState;
  // It moves elements into or out of a resource. They would be lost, or repeated, if its step were
  // given up afterwards.
  bool moves_elements = false;
  // It exists to be fed, so a feed replaces it on control edges too.
  bool stands_for_feed = false;
  // It names a variable, which all sessions share whatever its shared_name.
  bool is_variable = false;
  // It needs only the shapes of its inputs, so it is best placed beside them.
  bool reads_only_shapes = false;
};

// Finds schemas by op name.
class OpCatalog {
 public:
  virtual ~OpCatalog() = default;
  // Null if there is no such op.
  virtual const OpSchema* FindSchema(std::string_view op) const = 0;
};

struct EdgeType {
  bool operator==(const EdgeType& other) const = default;

  DType dtype = DType::kInvalid;
  bool is_ref = false;
};

// "float32" or "float32_ref".
std::string ToString(EdgeType type);

// The flat types of one node's inputs and outputs.
struct Signature {
  std::vector<EdgeType> inputs;
  std::vector<EdgeType> outputs;
};

// Adds the defaults to `attrs`, checks them against `op` and expands its lists. Attrs that `op`
// does not declare are left alone. Fails with kInvalidArgument.
Result<Signature> ResolveSignature(const OpSchema& op, Attrs& attrs);

}  // namespace shoal
