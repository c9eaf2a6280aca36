#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shoal/graph.h"

namespace shoal {

struct QueueOptions {
  // Negative means no limit.
  int64_t capacity = -1;
  // One for each component of an element.
  std::vector<DType> dtypes;
  // One for each component, or none. The batch operations need them.
  std::vector<PartialShape> shapes;
  // Sessions that give the same name on the same task share the queue.
  std::string shared_name;
  std::string name;
};

// A queue of tuples that a task keeps between steps. A full queue blocks enqueues and an empty one
// dequeues. A handle, like Operation.
class Queue {
 public:
  static Queue Fifo(const Graph& graph, const QueueOptions& options);
  // Shapes may have unknown sizes; a batch is padded with zeros.
  static Queue PaddingFifo(const Graph& graph, const QueueOptions& options);
  // Gives elements in random order, and keeps `min_after_dequeue` back until it is closed.
  static Queue RandomShuffle(const Graph& graph, const QueueOptions& options,
                             int64_t min_after_dequeue, std::optional<int64_t> seed = {});
  // An existing queue.
  Queue(Output handle, std::vector<DType> dtypes, std::vector<PartialShape> shapes);

  const Output& handle() const { return handle_; }
  const std::vector<DType>& dtypes() const { return dtypes_; }
  const std::vector<PartialShape>& shapes() const { return shapes_; }

  Operation Enqueue(const std::vector<Input>& components, std::string_view name = {}) const;
  // Each component holds a batch along its first axis.
  Operation EnqueueMany(const std::vector<Input>& components, std::string_view name = {}) const;
  // Once the queue is closed and has too few elements, these fail with kOutOfRange.
  std::vector<Output> Dequeue(std::string_view name = {}) const;
  std::vector<Output> DequeueMany(const Input& count, std::string_view name = {}) const;
  // Gives a shorter last batch.
  std::vector<Output> DequeueUpTo(const Input& count, std::string_view name = {}) const;
  Operation Close(bool cancel_pending_enqueues = false, std::string_view name = {}) const;
  Output IsClosed(std::string_view name = {}) const;
  Output Size(std::string_view name = {}) const;

 private:
  Output handle_;
  std::vector<DType> dtypes_;
  std::vector<PartialShape> shapes_;
};

}  // namespace shoal
