// The operations that run another computation: calls, maps, conditionals and loops.

#include "extras/remote/draft.h"
#include "extras/remote/lower.h"
#include "extras/remote/values.h"

namespace shoal::remote {
namespace {

// The one argument of `callee`. A plain number takes the type of its parameter.
Operand TakeArgument(const Draft& draft, const Computation& callee, const Operand& argument) {
  const std::vector<Type> parameters = callee.parameter_types();
  if (parameters.size() != 1) {
    draft.Refuse("'", callee.name(), "' must have one parameter, which may be a tuple, but has ",
                 parameters.size());
  }
  return draft.TakeAs(argument, parameters[0], StrCat("the argument of '", callee.name(), "'"));
}

}  // namespace

Operand Builder::Call(const Computation& callee, const std::vector<Operand>& arguments) const {
  const Draft draft("Call", *this);
  const std::vector<Type> parameters = callee.parameter_types();
  if (arguments.size() != parameters.size()) {
    draft.Refuse("'", callee.name(), "' takes ", parameters.size(), " arguments, not ",
                 arguments.size());
  }
  std::vector<Operand> taken;
  for (size_t i = 0; i < arguments.size(); ++i) {
    taken.push_back(draft.TakeAs(arguments[i], parameters[i],
                                 StrCat("argument ", i, " of '", callee.name(), "'")));
  }
  return draft.Emit(
      callee.result_type(), taken,
      [callee](const Graph& graph, const Outputs& in) { return Inline(callee, graph, in); },
      IsScalarFunction(callee));
}

Operand Map(const Computation& function, const std::vector<Operand>& arrays) {
  const Draft draft("Map", arrays);
  draft.RequireScalarFunction(function);
  std::vector<Operand> taken;
  std::vector<Type> scalars;
  for (const Operand& array : arrays) {
    const Type& type = taken.emplace_back(draft.TakeArray(array)).type();
    if (type.shape() != taken[0].type().shape())
      draft.Refuse("the arrays must have one shape, but are ", taken[0].type(), " and ", type);
    scalars.emplace_back(type.dtype());
  }
  draft.RequireSignature(function, scalars, function.result_type());
  return draft.Emit(
      Type(function.result_type().dtype(), taken[0].type().shape()), taken,
      [function](const Graph& graph, const Outputs& in) { return Inline(function, graph, in); },
      /*is_elementwise=*/true);
}

Operand Conditional(const Operand& predicate, const Computation& if_true,
                    const Operand& true_argument, const Computation& if_false,
                    const Operand& false_argument) {
  const Draft draft("Conditional", {predicate, true_argument, false_argument});
  const std::vector<Operand> taken = {draft.TakeAs(predicate, Type(DType::kBool), "the predicate"),
                                      TakeArgument(draft, if_true, true_argument),
                                      TakeArgument(draft, if_false, false_argument)};
  draft.RequireSignature(if_false, {taken[2].type()}, if_true.result_type());
  const auto num_true = static_cast<ptrdiff_t>(CountArrays(taken[1].type()));
  return draft.Emit(if_true.result_type(), taken, [=](const Graph& graph, const Outputs& in) {
    const auto middle = in.begin() + 1 + num_true;
    return Cond(
        in[0], [&] { return InlineInFull(if_true, graph, Outputs(in.begin() + 1, middle)); },
        [&] { return InlineInFull(if_false, graph, Outputs(middle, in.end())); });
  });
}

Operand While(const Computation& condition, const Computation& body, const Operand& initial) {
  const Draft draft("While", {initial});
  const Type& state = initial.type();
  draft.RequireSignature(condition, {state}, Type(DType::kBool));
  draft.RequireSignature(body, {state}, state);
  return draft.Emit(state, {initial}, [=](const Graph& graph, const Outputs& in) {
    // One iteration at a time, so that only one has its temporaries in memory.
    return WhileLoop([&](const Outputs& now) { return InlineInFull(condition, graph, now)[0]; },
                     [&](const Outputs& now) { return InlineInFull(body, graph, now); }, in,
                     {.loop = {.parallel_iterations = 1}});
  });
}

}  // namespace shoal::remote
