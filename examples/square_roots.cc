// Takes square roots by Newton's method, in a loop that is compiled once and runs on a server.
// The argument, if there is one, is any task's host:port, such as that of a `shoal serve`.

#include <shoal/shoal.h>

#include <cmath>
#include <cstdio>

namespace remote = shoal::remote;

namespace {

// The loop's state is the tuple (squares, guesses).
remote::Computation SquareRoots(const remote::Type& numbers) {
  const remote::Type state = remote::Type::Tuple({numbers, numbers});

  const remote::Builder is_rough("is-rough");
  const remote::Operand tested = is_rough.Parameter(state);
  const remote::Operand guess = GetElement(tested, 1);
  const remote::Operand error = Abs(guess * guess / GetElement(tested, 0) - 1);

  const remote::Builder improve("improve");
  const remote::Operand old = improve.Parameter(state);
  const remote::Operand squares = GetElement(old, 0);
  const remote::Operand better = (GetElement(old, 1) + squares / GetElement(old, 1)) / 2;

  const remote::Builder roots("square-roots");
  const remote::Operand x = roots.Parameter(numbers);
  const remote::Operand last =
      While(is_rough.Build(ReduceMax(error) > 1e-12),
            improve.Build(improve.Tuple({squares, better})), roots.Tuple({x, x}));
  return roots.Build(GetElement(last, 1));
}

}  // namespace

int main(int argc, char** argv) try {
  const shoal::LocalCluster cluster(/*num_workers=*/argc > 1 ? 0 : 1, /*num_ps=*/0);
  const remote::Client client(argc > 1 ? argv[1] : cluster.workers[0].target());

  const remote::Buffer numbers = client.Upload(shoal::Tensor::Vector({16.0, 81.0, 1e8}));
  const remote::Executable root = client.Compile(SquareRoots(numbers.type()));
  // The first result stays on the server, and only Download waits for it.
  const remote::Value result = root.Execute({root.Execute({numbers})}).Download();

  const std::span<const double> found = result.array().values<double>();
  std::printf("Fourth roots from %s: %g %g %g\n", client.task().c_str(), found[0], found[1],
              found[2]);
  return std::hypot(found[0] - 2, found[1] - 3, found[2] - 100) < 1e-9 ? 0 : 1;
} catch (const shoal::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
