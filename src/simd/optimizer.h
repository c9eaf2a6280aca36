#pragma once

#include <cstdint>

#include "shoal/dtype.h"
#include "simd/target.h"

namespace shoal::simd {

// How a gradient moves a variable, and the slots that follow the variable in UpdateArrays.
enum class UpdateRule : uint8_t {
  kGradientDescent,
  kProximalGradientDescent,
  kMomentum,         // The velocity.
  kAdagrad,          // The sum of squares.
  kProximalAdagrad,  // The sum of squares.
  kAdadelta,         // The mean squares of the gradients and of the steps.
  kRmsProp,          // The mean square and the velocity.
  kCenteredRmsProp,  // The mean, the mean square and the velocity.
  kAdam,             // The mean and the mean square.
  kFtrl,             // The sum of squares and the linear term.
};

inline constexpr int kMaxUpdatedArrays = 4;

// Each rule reads only some of these.
struct UpdateSettings {
  double rate = 0;
  // How much of the velocity, or of Adam's mean, is kept; and how much of a mean square.
  double momentum = 0;
  double decay = 0;
  // Adam's two decays to the power of the step.
  double momentum_power = 0;
  double decay_power = 0;
  double epsilon = 0;
  double l1 = 0;
  double l2 = 0;
  double l2_shrinkage = 0;
  double rate_power = 0;
  bool use_nesterov = false;
  bool update_slots = true;
  bool multiply_linear_by_rate = false;
};

// Makes one step of an optimizer over runs of elements, on the calling thread.
//
// A slot that decays is set to 0 once it is denormal: it would otherwise stay so for as long as its
// gradient is 0, and many CPUs compute with denormals a hundred times as slowly.
class Updater {
 public:
  // `arrays` holds the variable and then its slots, of a floating type.
  Updater(UpdateRule rule, DType dtype, const UpdateSettings& settings, void* const* arrays,
          int num_arrays, Target target = BestTarget());

  // Updates elements [first, first + count) of each array from `count` elements of a gradient.
  void operator()(int64_t first, const void* gradient, int64_t count) const {
    if (SizeOf(dtype_) < sizeof(float)) return UpdateHalves(first, gradient, count);
    loop_(settings_, arrays_, first, gradient, count);
  }

  using Loop = void (*)(const UpdateSettings&, void* const* arrays, int64_t first,
                        const void* gradient, int64_t count);

 private:
  void UpdateHalves(int64_t first, const void* gradient, int64_t count) const;

  Loop loop_;
  DType dtype_;
  UpdateSettings settings_;
  void* arrays_[kMaxUpdatedArrays] = {};
  int num_arrays_;
};

}  // namespace shoal::simd
