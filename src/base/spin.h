#pragma once

#include <cstdint>

namespace shoal {

// Paces a loop that polls for something due within microseconds: `while (spin.Again()) ...`.
// It offers the core to other threads as it goes, and gives up early if they take it.
class Spin {
 public:
  enum class Awaits {
    kThread,
    // A change of process costs more than a round trip, so the core is kept for the length of one.
    kProcess,
  };

  explicit Spin(int64_t budget_nanos, Awaits awaits = Awaits::kThread)
      : budget_nanos_(budget_nanos), awaits_(awaits) {}

  // False once it is time to sleep instead. The loop always gets one more look after a yield.
  bool Again();
  // Starts the budget anew, after the loop found work.
  void Restart();

 private:
  void Yield(int64_t now);

  int64_t budget_nanos_;
  Awaits awaits_;
  int64_t start_ = 0;
  int64_t first_yield_ = 0;
  int rounds_ = 0;
  int long_yields_ = 0;
  bool is_spent_ = false;
};

}  // namespace shoal
