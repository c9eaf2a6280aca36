#include "tensorflow/lower/expansion.h"

#include "base/errors.h"
#include "graph/stand_ins.h"

namespace shoal {

std::string After(std::string_view tensor) {
  return StrCat("^", tensor.substr(0, tensor.find(':')));
}

Names operator+(Names names, const Names& more) {
  names.insert(names.end(), more.begin(), more.end());
  return names;
}

NewNode& NewNode::Set(const std::string& attr, const AttrValue& value) {
  ToMessage(value, (*message_.mutable_attr())[attr]);
  return *this;
}

NewNode& NewNode::Set(const std::string& attr, const wire::AttrValue& value) {
  (*message_.mutable_attr())[attr] = value;
  return *this;
}

NewNode& NewNode::SetType(const std::string& attr, wire::DataType type) {
  (*message_.mutable_attr())[attr].set_type(type);
  return *this;
}

NewNode& NewNode::Passes(wire::DataType type) {
  if (type == wire::DT_RESOURCE) message_.clear_device();
  return SetType("T", type);
}

NewNode& NewNode::Copy(const wire::NodeDef& from, std::initializer_list<const char*> attrs) {
  for (const char* name : attrs) {
    const auto found = from.attr().find(name);
    if (found != from.attr().end()) Set(name, found->second);
  }
  return *this;
}

std::string NewNode::output(int index) const { return StrCat(name(), ":", index); }

Expansion::Expansion(const wire::NodeDef& node) : node_(node) {
  for (const std::string& input : node.input()) {
    (input.starts_with('^') ? control_inputs_ : inputs_).push_back(input);
  }
}

void Expansion::RequireInputs(size_t count) const {
  if (inputs_.size() == count) return;
  throw Error(InvalidArgument("it takes ", count, " inputs, but has ", inputs_.size()));
}

const wire::AttrValue* Expansion::FindAttr(const std::string& name) const {
  const auto found = node_.attr().find(name);
  return found == node_.attr().end() ? nullptr : &found->second;
}

const wire::AttrValue& Expansion::Attr(const std::string& name) const {
  if (const wire::AttrValue* value = FindAttr(name)) return *value;
  throw Error(InvalidArgument("attr '", name, "' is missing"));
}

std::vector<wire::DataType> Expansion::Types(const std::string& attr) const {
  std::vector<wire::DataType> types;
  for (const int type : Attr(attr).list().type()) types.push_back(wire::DataType{type});
  return types;
}

std::string Expansion::NameOf(std::string_view part) const {
  return StrCat(node_.name(), "/_", part);
}

std::string Expansion::NewName(std::string_view op) {
  return NameOf(StrCat(op, "_", num_names_++));
}

NewNode Expansion::Add(std::string name, std::string_view op, const Names& inputs) {
  wire::NodeDef& node = *added_.emplace_back(Added{std::make_unique<wire::NodeDef>()}).node;
  node.set_name(std::move(name));
  node.set_op(std::string(op));
  node.set_device(node_.device());
  for (const std::string& input : inputs) node.add_input(input);
  return NewNode(node);
}

std::string Expansion::AddConstant(const Tensor& value, std::string_view beside) {
  return Add("Const", {After(beside)}).Set("dtype", value.dtype()).Set("value", value).name();
}

void Expansion::AddFromBody(wire::NodeDef node, const wire::FunctionDef& function) {
  added_.push_back({std::make_unique<wire::NodeDef>(std::move(node)), &function});
}

void Expansion::InheritHints() {
  replacement_.set_name(node_.name());
  NewNode(replacement_).Copy(node_, {"_class", "_output_shapes"});
}

void Expansion::EndWithLast() {
  replacement_ = std::move(*added_.back().node);
  added_.pop_back();
  InheritHints();
}

void Expansion::EndWithOutputs(const Names& outputs, std::span<const wire::DataType> types,
                               const Names& done) {
  if (outputs.empty()) {
    Add("NoOp", done);
    return EndWithLast();
  }
  NewNode names = Add("IdentityN", outputs).Set(std::string(kNamesOutputsAttr), true);
  auto& listed = *(*names.message().mutable_attr())["T"].mutable_list();
  for (const wire::DataType type : types) listed.add_type(type);
  const wire::AttrValue* shapes = FindAttr("output_shapes");
  if (shapes != nullptr && shapes->list().shape_size() == outputs.size()) {
    names.Set("_output_shapes", *shapes);
  }
  EndWithLast();
}

}  // namespace shoal
