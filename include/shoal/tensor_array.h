#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "shoal/graph.h"

namespace shoal {

namespace detail {
struct TensorArrayState;
}  // namespace detail

struct TensorArrayOptions {
  // A write past the end makes it longer.
  bool dynamic_size = false;
  // Each element can be read only once, which frees it.
  bool clear_after_read = true;
  // All elements have one shape, which reads learn from writes.
  bool infer_shape = true;
  PartialShape element_shape = PartialShape::Unknown();
  // It lives where the first value that is written, unstacked or split into it is, and not where
  // the scopes around its constructor say.
  bool colocate_with_first_write = true;
  std::string tensor_array_name;
  std::string name;
};

// An array of tensors that lasts for one step, each written once. A change gives a new TensorArray,
// and only operations on that one are sure to see it. To carry one through a loop or a branch, pass
// its flow() and rebuild it with WithFlow.
class TensorArray {
 public:
  TensorArray(const Graph& graph, DType dtype, const Input& size,
              const TensorArrayOptions& options = {});
  // An existing array.
  TensorArray(DType dtype, const Output& handle, const Output& flow,
              const TensorArrayOptions& options = {});

  DType dtype() const;
  Output handle() const;
  // A scalar whose only use is to order the array's operations.
  const Output& flow() const { return flow_; }
  TensorArray WithFlow(const Output& flow) const;
  PartialShape element_shape() const;
  bool dynamic_size() const;

  Output Size(std::string_view name = {}) const;
  Output Read(const Input& index, std::string_view name = {}) const;
  // Those elements, or all, stacked along a new first axis.
  Output Gather(const Input& indices, std::string_view name = {}) const;
  Output Stack(std::string_view name = {}) const;
  // All elements, joined along their first axis.
  Output Concat(std::string_view name = {}) const;

  [[nodiscard]] TensorArray Write(const Input& index, const Input& value,
                                  std::string_view name = {}) const;
  // The reverses of Gather, Stack and Concat.
  [[nodiscard]] TensorArray Scatter(const Input& indices, const Input& value,
                                    std::string_view name = {}) const;
  [[nodiscard]] TensorArray Unstack(const Input& value, std::string_view name = {}) const;
  [[nodiscard]] TensorArray Split(const Input& value, const Input& lengths,
                                  std::string_view name = {}) const;

  // The array of this one's gradients that `source` names. Its writes add up, and its unwritten
  // elements are zeros. It is sought after `flow`, by default this array's.
  TensorArray Grad(std::string_view source, const Output& flow = {},
                   std::string_view name = {}) const;
  // Frees the elements before the step ends.
  Operation Close(std::string_view name = {}) const;

 private:
  std::shared_ptr<detail::TensorArrayState> state_;
  Output flow_;
};

}  // namespace shoal
