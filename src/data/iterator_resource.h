#pragma once

#include <list>
#include <memory>
#include <vector>

#include "base/guarded.h"
#include "data/dataset.h"
#include "kernel/kernel.h"
#include "kernel/resource.h"

namespace shoal::data {

class ReadAhead;

// The types of an element's components, and what is known of their shapes.
struct ElementSpec {
  // From the attrs `output_types` and `output_shapes`.
  explicit ElementSpec(const Attrs& attrs);

  // These fail with kInvalidArgument. A spec without components fits any other.
  Status Check(const Element& element) const;
  Status CheckFits(const ElementSpec& other) const;

  std::vector<DType> types;
  std::vector<PartialShape> shapes;
};

// A position in a dataset, from which steps take elements in the order in which they ask. The
// elements are made in the compute pool, in advance if the dataset is pure. A step that gives up
// its wait takes none. Thread-safe.
class IteratorResource final : public Resource {
 public:
  static constexpr std::string_view kKind = "iterator";

  // With `is_awaited`, steps wait for the first Start instead of failing before it.
  explicit IteratorResource(ElementSpec spec, bool is_awaited = false);
  ~IteratorResource() override;

  const ElementSpec& spec() const { return spec_; }
  Facts Describe() const override;
  size_t bytes() const override;

  // Goes to the beginning of a dataset. Given a failure instead, it fails every step with that.
  void Start(Result<DatasetPtr> dataset);
  // The rest of a kernel: sets its outputs to the next element, or suspends it. At the end it fails
  // with kOutOfRange, unless the one output is an optional.
  Status GetNext(KernelContext& context, bool as_optional);

 private:
  struct Request {
    const KernelNode* node = nullptr;
    bool as_optional = false;
    uint64_t ticket = 0;
    std::shared_ptr<Resumption> resumption;
    // The answer, of which `run` is empty at the end.
    Status status;
    Run run;
  };
  using Line = std::list<Request>;

  struct State {
    // Null before Start. Steps wait then if `unstarted` is OK, and fail with it otherwise.
    std::unique_ptr<ReadAhead> iterator;
    Status unstarted;
    Line waiting;
    uint64_t last_ticket = 0;
    int64_t elements = 0;
  };

  void Clear() override;
  // False if the request must wait.
  static bool Answer(State& state, Request& request);
  void Serve();
  void Cancel(uint64_t ticket);
  static Result<Element> OutputsOf(const Request& request);

  const ElementSpec spec_;
  Guarded<State> state_;
};

}  // namespace shoal::data
