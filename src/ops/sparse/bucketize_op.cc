#include <algorithm>
#include <type_traits>
#include <vector>

#include "base/parallel_for.h"
#include "kernel/op_registry.h"
#include "ops/sparse/families.h"
#include "tensor/visit.h"

namespace shoal {
namespace {

constexpr TypeSet kBucketizedTypes = kIndexTypes | TypeSet{DType::kFloat32, DType::kFloat64};

class BucketizeKernel final : public Kernel {
 public:
  explicit BucketizeKernel(const KernelNode& node)
      : boundaries_(node.attrs["boundaries"].AsFloats()) {
    if (!std::ranges::is_sorted(boundaries_)) {
      throw Error(InvalidArgument("boundaries must be sorted, but are ", StrJoin(boundaries_)));
    }
  }

  Status Compute(KernelContext& context) override {
    constexpr int64_t kGrain = 4096;
    const Tensor& input = context.input(0);
    auto* const out = context.Allocate().mutable_data<int32_t>();
    VisitType<kBucketizedTypes>(input.dtype(), [&]<typename T>() {
      // As in TensorFlow, integers are compared as float32.
      using Compared = std::common_type_t<T, float>;
      ParallelFor(input.size(), kGrain, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          out[i] = BucketOf(static_cast<Compared>(input.data<T>()[i]));
        }
      });
    });
    return OkStatus();
  }

 private:
  // A binary search without branches, which random values would mispredict. NaN goes last.
  template <typename T>
  int32_t BucketOf(T value) const {
    size_t first = 0;
    for (size_t count = boundaries_.size() + 1; count > 1; count -= count / 2) {
      first += (count / 2) * static_cast<size_t>(!(value < boundaries_[first + count / 2 - 1]));
    }
    return static_cast<int32_t>(first);
  }

  std::vector<float> boundaries_;
};

}  // namespace

void DefineBucketizeOps(OpRegistry& ops) {
  ops.Define("Bucketize", "How many of the sorted `boundaries` each element has reached.")
      .In("input", "T")
      .Out("output", DType::kInt32)
      .TypeAttr("T", kBucketizedTypes)
      .Attr("boundaries", AttrKind::kFloats)
      .Shape(SameAsInput)
      .Cpu<BucketizeKernel>();
}

}  // namespace shoal
