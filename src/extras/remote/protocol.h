#pragma once

#include <string>
#include <vector>

#include "cluster/codec.h"
#include "shoal/remote.h"

// What a client and a server say about buffers and executables. The client chooses the handles, so
// it needs no answer to go on. A handle names one array or one executable.
namespace shoal::remote {

using Handle = uint64_t;

// A computation as a graph.
struct Source {
  std::string name;
  GraphDef graph;
  std::vector<Endpoint> parameters;
  std::vector<Endpoint> results;
};

// Follows MessageType::kRemoteOrder and a request's id. Each kind lists the fields that it uses.
struct Order {
  enum class Kind : uint8_t {
    // arrays, and a handle for each in `results`.
    kUpload,
    // source, and one of `results`.
    kCompile,
    // results, and in `handles` the executable and then its arguments.
    kExecute,
    // handles.
    kRelease,
    // The rest are answered, with the first failure among `handles` if there is one.
    kAwait,
    kDownload,
    // It never travels, but stands for an order whose tensors did not fit: `results` get that
    // failure.
    kLackedMemory,
  };

  Kind kind = Kind::kAwait;
  std::vector<Handle> handles;
  std::vector<Handle> results;
  std::vector<Tensor> arrays;
  Source source;
};

struct Answer {
  Status status;
  std::vector<Tensor> arrays;
  Usage usage;
};

SHOAL_FIELDS(Source, self.name, self.graph, self.parameters, self.results)
SHOAL_FIELDS(Order, self.kind, self.handles, self.results, self.arrays, self.source)
SHOAL_FIELDS(Usage, self.arrays, self.bytes, self.executables)
SHOAL_FIELDS(Answer, self.status, self.arrays, self.usage)

}  // namespace shoal::remote
