#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "base/guarded.h"
#include "base/memory_limit.h"
#include "kernel/kernel.h"
#include "kernel/resource.h"
#include "simd/philox.h"
#include "state/tensor_ring.h"

namespace shoal {

// What a queue holds and how it hands it out. An element is one tensor for each component.
struct QueueSpec {
  enum class Kind : uint8_t { kFifo, kPaddingFifo, kRandomShuffle };

  bool operator==(const QueueSpec& other) const = default;

  Kind kind = Kind::kFifo;
  std::vector<DType> dtypes;
  // One for each component, or none if any shape will do.
  std::vector<PartialShape> shapes;
  int64_t capacity = INT64_MAX;
  int64_t min_after_dequeue = 0;
  int64_t seed = 0;
  int64_t seed2 = 0;
};

// "FIFOQueue" and so on.
std::string_view ToString(QueueSpec::Kind kind);

// A bounded queue. Enqueues and dequeues each wait in a line, holding no thread, and only the
// oldest in a line makes progress. Thread-safe.
//
// The methods that take a context are the rest of a kernel: they set its outputs or suspend it. A
// dequeue that fails or is cancelled puts back what it had taken, in order.
class QueueResource final : public Resource {
 public:
  static constexpr std::string_view kKind = "queue";
  // The components of one element after another.
  using Elements = absl::InlinedVector<Tensor, 4>;
  enum class Action : uint8_t { kEnqueue, kClose, kDequeue, kDequeueMany, kDequeueUpTo };

  explicit QueueResource(QueueSpec spec);

  const QueueSpec& spec() const { return spec_; }
  int64_t size() const;
  bool is_closed() const;
  Facts Describe() const override;
  size_t bytes() const override;

  // The elements must fit the spec, and be fit to outlive their step. `charge` is held until they
  // have all moved into the queue.
  Status Enqueue(KernelContext& context, Elements elements, MemoryCharge charge = {});
  // For all but kDequeue, the spec must have shapes.
  Status Dequeue(KernelContext& context, Action action, int64_t count);
  // Waits behind the blocked enqueues.
  Status Close(KernelContext& context);
  void CloseAndCancelEnqueues();

 private:
  struct Request {
    Action action = Action::kEnqueue;
    // How many elements it is for, and how many have gone into or come out of the queue.
    int64_t count = 0;
    int64_t moved = 0;
    Elements elements;
    // For `elements`, and for the request itself while it waits.
    MemoryCharge charge;
    Status status;
    uint64_t ticket = 0;
    // Null while its kernel is still running.
    std::shared_ptr<Resumption> resumption;
  };
  using Line = std::list<Request>;

  struct State {
    simd::PhiloxWords random;
    TensorRing ring;
    int64_t size = 0;
    bool closed = false;
    bool cleared = false;
    uint64_t last_ticket = 0;
    Line enqueues;
    Line dequeues;
  };

  void Clear() override;
  std::string Name() const;

  Status Submit(KernelContext& context, Request request);
  void Cancel(uint64_t ticket);
  void Withdraw(State& state, Request& request) const;
  // These do what they can of a request, and return whether it has ended, well or badly.
  bool Serve(State& state, Request& request) const;
  bool ServeEnqueue(State& state, Request& request) const;
  bool ServeDequeue(State& state, Request& request) const;
  Status MakeRoomToTake(Request& request, int64_t count) const;
  void TakeOne(State& state, Elements& taken) const;
  static void PutBack(State& state, Request& request);
  // Serves both lines until neither can move, and adds the requests that end to `ended`.
  void Advance(State& state, Line& ended) const;

  // These run with no lock held.
  Result<Elements> OutputsOf(Request& request) const;
  // For a dequeue that has ended, but whose batch could not be made.
  void Undo(Request& request) const;
  void Resume(Line& ended) const;
  void Finish(Request& request) const;

  QueueSpec spec_;
  Guarded<State> state_;
};

}  // namespace shoal
