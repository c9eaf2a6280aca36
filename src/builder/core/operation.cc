#include <algorithm>

#include "builder/core/scopes.h"
#include "builder/core/state.h"

namespace shoal {

using builder::NodeOf;
using builder::Refuse;
using builder::StateOf;

Graph Operation::graph() const { return Graph(NodeOf(*this).graph->shared_from_this()); }
int Operation::id() const { return NodeOf(*this).id; }
const std::string& Operation::name() const { return NodeOf(*this).name; }
const std::string& Operation::type() const { return NodeOf(*this).op->name; }
const std::string& Operation::device() const { return NodeOf(*this).device; }
const Attrs& Operation::attrs() const { return NodeOf(*this).attrs; }
int Operation::num_inputs() const { return static_cast<int>(NodeOf(*this).inputs.size()); }
int Operation::num_outputs() const { return static_cast<int>(NodeOf(*this).outputs.size()); }

Output Operation::input(int index) const {
  if (index < 0 || index >= num_inputs())
    Refuse(builder::Describe(*node_), " has no input ", index);
  const std::lock_guard lock(node_->graph->mutex);
  return node_->inputs[index];
}

std::vector<Output> Operation::inputs() const {
  const std::lock_guard lock(NodeOf(*this).graph->mutex);
  return node_->inputs;
}

std::vector<Operation> Operation::control_inputs() const {
  const std::lock_guard lock(NodeOf(*this).graph->mutex);
  return node_->control_inputs;
}

Output Operation::output(int index) const {
  const Output output(*this, index);
  StateOf(output);
  return output;
}

std::vector<Output> Operation::outputs() const {
  std::vector<Output> outputs;
  outputs.reserve(num_outputs());
  for (int index = 0; index < num_outputs(); ++index) outputs.emplace_back(*this, index);
  return outputs;
}

std::vector<std::string> Operation::colocation_groups() const {
  std::vector<std::string> groups;
  if (const AttrValue* labels = attrs().Find(builder::kColocationAttr)) {
    for (const std::string& label : labels->AsStrings()) {
      if (label.starts_with(builder::kColocationPrefix)) groups.push_back(label);
    }
  }
  if (groups.empty()) groups.push_back(StrCat(builder::kColocationPrefix, name()));
  return groups;
}

NodeDef Operation::ToNodeDef() const {
  const std::lock_guard lock(NodeOf(*this).graph->mutex);
  NodeDef def{.name = name(), .op = type(), .device = device(), .attrs = attrs()};
  def.inputs.reserve(node_->inputs.size() + node_->control_inputs.size());
  for (const Output& input : node_->inputs) {
    def.inputs.push_back(input.index() == 0 ? input.op().name() : input.name());
  }
  for (const Operation& before : node_->control_inputs) def.inputs.push_back('^' + before.name());
  return def;
}

void Operation::set_device(std::string_view device) const {
  const std::lock_guard lock(NodeOf(*this).graph->mutex);
  node_->device = device;
}

void Operation::SetAttr(std::string_view name, AttrValue value) const {
  const std::lock_guard lock(NodeOf(*this).graph->mutex);
  node_->attrs.Set(name, std::move(value));
}

void Operation::AddControlInput(const Operation& before) const {
  if (NodeOf(before).graph != NodeOf(*this).graph) {
    Refuse("'", before.name(), "' and '", name(), "' are not in the same graph");
  }
  const std::lock_guard lock(node_->graph->mutex);
  std::vector<Operation>& inputs = node_->control_inputs;
  if (std::find(inputs.begin(), inputs.end(), before) == inputs.end()) inputs.push_back(before);
}

Graph Output::graph() const { return op_.graph(); }
std::string Output::name() const { return StrCat(op_.name(), ':', index_); }
DType Output::dtype() const { return StateOf(*this).type.dtype; }
bool Output::is_ref() const { return StateOf(*this).type.is_ref; }

PartialShape Output::shape() const {
  const std::lock_guard lock(NodeOf(*this).graph->mutex);
  return StateOf(*this).shape;
}

void Output::set_shape(const PartialShape& shape) const {
  const std::lock_guard lock(NodeOf(*this).graph->mutex);
  PartialShape& known = StateOf(*this).shape;
  std::optional<PartialShape> merged = known.Merge(shape);
  if (!merged) Refuse("'", name(), "' has shape ", known, ", which is incompatible with ", shape);
  known = *std::move(merged);
}

std::vector<Operation> Output::consumers() const {
  const std::lock_guard lock(NodeOf(*this).graph->mutex);
  return StateOf(*this).consumers;
}

}  // namespace shoal
