#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shoal/computation.h"
#include "shoal/control_flow.h"

// A computation as its builder records it: numbered arrays, and the statements that make them. It
// is kept in this form, not as a graph, because a branch or a loop body is built before the place
// where its nodes will stand.
namespace shoal::remote::detail {

// A value: its type, and the numbers of its arrays.
struct Typed {
  Type type = Type::Tuple({});
  std::vector<int> arrays;
};

struct Statement {
  // Adds the statement's nodes to a graph. A result may have any shape that broadcasts to its own,
  // which is how a broadcast costs no memory until something needs it spelled out.
  using Lowering = std::function<Outputs(const Graph& graph, const Outputs& inputs)>;

  std::string name;
  Lowering lower;
  // Whether its inputs too may be in that short form.
  bool is_elementwise = false;
  std::vector<int> inputs;
  std::vector<int> outputs;
};

struct Body {
  std::string name;
  // By number.
  std::vector<Type> arrays;
  // By position.
  std::map<int, Typed> parameters;
  std::vector<Statement> statements;
  // While it is being built, the operand that was made last.
  std::optional<Typed> result;
};

struct OperandState {
  // Null for a plain number.
  std::shared_ptr<Body> body;
  Typed value;
  std::optional<Input> number;
};

}  // namespace shoal::remote::detail
