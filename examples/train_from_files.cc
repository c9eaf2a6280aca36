// Fits a line to the points in some CSV files, which an input pipeline reads while it trains.

#include <shoal/shoal.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>

namespace {

using namespace shoal;
using pipeline::Dataset;
using pipeline::Element;

// Each file has a header, and then points on the line y = 3 x + 2, with x in hundredths.
void WritePoints(const std::filesystem::path& folder) {
  std::filesystem::create_directory(folder);
  for (int part = 0; part < 4; ++part) {
    std::ofstream file(folder / ("part-" + std::to_string(part) + ".csv"));
    file << "x,y\n";
    for (int x = part - 100; x < 100; x += 4) file << x << ',' << 0.03 * x + 2 << '\n';
  }
}

Dataset Batches(const Graph& graph, const std::string& pattern) {
  const auto lines_of = [&](const Element& path) {
    return Dataset::TextLines(Dataset::FromTensors(path)).Skip(1);
  };
  const auto parse = [](const Element& line) -> Element {
    const Tensor required(DType::kFloat32, {0});
    const Element fields = pipeline::ParseCsv(line[0], {required, required});
    return {fields[0] / 100, fields[1]};
  };
  return Dataset::ListFiles(graph, pattern)
      .Interleave(lines_of, /*cycle_length=*/4)
      .Map(parse)
      .Shuffle(1000)
      .Repeat(50)
      .Batch(32)
      .Prefetch();
}

// Runs `step` until the input ends, and gives how often it ran.
int RunToEnd(Session& session, const Operation& step) {
  for (int steps = 0;; ++steps) {
    try {
      session.Run(step);
    } catch (const Error& error) {
      if (error.code() != Code::kOutOfRange) throw;
      return steps;
    }
  }
}

}  // namespace

int main() try {
  const auto folder =
      std::filesystem::temp_directory_path() / ("points-" + std::to_string(getpid()));
  WritePoints(folder);

  const Graph graph;
  const Element batch = pipeline::Iterator::OneShot(Batches(graph, folder / "*.csv")).GetNext();
  const Variable slope(graph, 0.0F, {.name = "slope"});
  const Variable intercept(graph, 0.0F, {.name = "intercept"});
  const Output loss = ops::Mean(ops::Square(slope * batch[0] + intercept - batch[1]));
  const Operation train = GradientDescentOptimizer(0.1).Minimize(loss);

  Session session(graph);
  session.Run(GlobalVariablesInitializer(graph));
  const int steps = RunToEnd(session, train);
  std::filesystem::remove_all(folder);

  const float a = session.Eval(slope).scalar<float>();
  const float b = session.Eval(intercept).scalar<float>();
  std::printf("After %d steps, y = %.2f x + %.2f\n", steps, a, b);
  return std::hypot(a - 3, b - 2) < 0.01 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
