#pragma once

#include <absl/container/inlined_vector.h>

#include <memory>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "graph/dataflow.h"
#include "kernel/bound_kernel.h"

// A composite node stands for a few stateless nodes, its members, which its attrs describe. Its
// values are numbered: first its inputs, then the outputs of each member in turn.

namespace shoal {

struct CompositeMember {
  const Node* node;
  // The value behind each of its inputs.
  std::vector<int64_t> operands;
};

// The attrs of a composite node whose outputs are the values `results`.
Attrs DescribeComposite(std::span<const CompositeMember> members, std::vector<DType> input_types,
                        std::vector<int64_t> results);

// A member of a composite node, as a node of its own without edges.
struct UnpackedMember {
  Node node;
  std::vector<int64_t> operands;
};
// Throws Error if the attrs, which may have come from a peer, do not describe any members.
std::vector<UnpackedMember> UnpackMembers(const Attrs& attrs, const OpRegistry& ops);

// The attrs of each of the `count` members of a composite or fused node.
std::vector<Attrs> AttrsOfMembers(const Attrs& attrs, size_t count);

// Gives `op` the arguments and attrs that every composite op has.
OpBuilder AsComposite(OpBuilder op);

// Takes a shortcut where its inputs are of the usual kind. Otherwise, and so for every fault, it
// runs the members' own kernels, and blames the one that fails.
class CompositeKernel : public Kernel {
 public:
  // Throws Error if the attrs, which may have come from a peer, do not fit together. No member may
  // itself be a composite, unless its op is among `nested_ops`.
  CompositeKernel(const OpRegistry& ops, const KernelNode& node,
                  std::initializer_list<std::string_view> nested_ops = {});

  Status Compute(KernelContext& context) final;

  struct Member {
    const std::string& op() const { return kernel->op().name; }
    const Attrs& attrs() const { return kernel->node().attrs; }
    // Runs it on `values`, and sets its own among them. The operands that are spent are given up
    // first, so that it may write to them.
    Status Run(std::span<Token> values, FunctionRef<bool(int value)> is_spent) const;
    // Sets its values to stand-ins, which have only shapes, unless it would fail. The operands of
    // which its shape rule reads no element may be stand-ins too.
    bool Predict(std::span<Token> values) const;

    std::shared_ptr<const BoundKernel> kernel;
    absl::InlinedVector<int, 6> operands;
    int first_value = 0;
    int num_outputs = 0;
  };

 protected:
  // Sets the outputs, or returns false and has changed nothing.
  virtual bool TakeShortcut(KernelContext& /*context*/) const { return false; }
  // Works out `values` from the inputs among them, at least as far as they are results.
  virtual Status RunMembers(std::span<Token> values) const;

  const std::vector<Member>& members() const { return members_; }
  const std::vector<int>& results() const { return results_; }
  // The last member that reads a value; past all members for a result, and -1 if nothing does.
  int last_reader(int value) const { return last_readers_[value]; }
  // For a constructor: which input of the node is that operand. Throws Error if it is none.
  int InputOf(const Member& member, size_t operand) const;
  // For a constructor: throws Error unless the members are what the shortcut stands for.
  static void Require(bool is_well_formed);

 private:
  std::vector<Member> members_;
  std::vector<int> results_;
  const int num_inputs_;
  std::vector<int> last_readers_;
};

// Defines the composite op `name`. K is constructed from the registry and a KernelNode.
template <typename K>
OpBuilder DefineComposite(OpRegistry& ops, std::string_view name, std::string_view doc) {
  return AsComposite(ops.Define(std::string(name), doc))
      .CpuFactory([&ops](const KernelNode& node) -> Result<std::unique_ptr<Kernel>> {
        return std::unique_ptr<Kernel>(std::make_unique<K>(ops, node));
      });
}

}  // namespace shoal
