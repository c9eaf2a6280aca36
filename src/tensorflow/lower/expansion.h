#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "wire/messages.h"

namespace shoal {

// Inputs as a NodeDef spells them: "node", "node:1" or "^node".
using Names = std::vector<std::string>;

// The control input on the node of `tensor`.
std::string After(std::string_view tensor);
Names operator+(Names names, const Names& more);

// A node under construction. Its types stay TensorFlow's numbers, as Shoal may lack them.
class NewNode {
 public:
  explicit NewNode(wire::NodeDef& message) : message_(message) {}

  NewNode& Set(const std::string& attr, const AttrValue& value);
  NewNode& Set(const std::string& attr, const wire::AttrValue& value);
  NewNode& SetType(const std::string& attr, wire::DataType type);
  // Sets T. A node that passes a resource on goes wherever the resource is.
  NewNode& Passes(wire::DataType type);
  // Takes those of `attrs` that `from` has.
  NewNode& Copy(const wire::NodeDef& from, std::initializer_list<const char*> attrs);

  wire::NodeDef& message() { return message_; }
  const std::string& name() const { return message_.name(); }
  std::string output(int index) const;

 private:
  wire::NodeDef& message_;
};

// The replacement of one node by others, which are then lowered in their turn. Whoever finds the
// node malformed throws Error; one with kUnimplemented fails only the steps that need the node.
class Expansion {
 public:
  struct Added {
    std::unique_ptr<wire::NodeDef> node;
    // The function whose body it comes from; null for a node that only wires others together.
    const wire::FunctionDef* function = nullptr;
  };

  explicit Expansion(const wire::NodeDef& node);

  const wire::NodeDef& node() const { return node_; }
  const Names& inputs() const { return inputs_; }
  const Names& control_inputs() const { return control_inputs_; }
  void RequireInputs(size_t count) const;
  // Null if absent.
  const wire::AttrValue* FindAttr(const std::string& name) const;
  const wire::AttrValue& Attr(const std::string& name) const;
  std::vector<wire::DataType> Types(const std::string& attr) const;

  // "node/_part", the name of an added node.
  std::string NameOf(std::string_view part) const;
  // A node on the device of the one that is replaced, with a name of its own.
  NewNode Add(std::string_view op, const Names& inputs) { return Add(NewName(op), op, inputs); }
  NewNode Add(std::string name, std::string_view op, const Names& inputs);
  std::string NewName(std::string_view op);
  // A scalar that is there whenever the tensor `beside` is.
  std::string AddConstant(const Tensor& value, std::string_view beside);
  void AddFromBody(wire::NodeDef node, const wire::FunctionDef& function);

  // An expansion ends with one of these. The node that was added last takes the name:
  void EndWithLast();
  // Or the name stands for these outputs, of added nodes. Without any, it waits for `done`.
  void EndWithOutputs(const Names& outputs, std::span<const wire::DataType> types,
                      const Names& done);

  wire::NodeDef& replacement() { return replacement_; }
  std::vector<Added>& added() { return added_; }

 private:
  void InheritHints();

  const wire::NodeDef& node_;
  Names inputs_;
  Names control_inputs_;
  wire::NodeDef replacement_;
  std::vector<Added> added_;
  int num_names_ = 0;
};

}  // namespace shoal
