#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shoal/computation.h"
#include "shoal/options.h"
#include "shoal/run_options.h"

// Computations that are compiled once on a server, and data that stays there.
//
// The server carries out one client's calls in order. Upload, Compile and Execute return without
// waiting for it; if one fails there, the failure takes the place of its result and of all that is
// computed from that, and Download or Wait throws it. Everything here is thread-safe, and throws
// Error:
//   kInvalidArgument     an argument of the wrong type or shape, or one of another client
//   kFailedPrecondition  a deleted handle, or a closed client
//   kUnavailable         the server is gone
//   kAborted             a handle from before the server restarted
namespace shoal::remote {

namespace detail {
struct BufferState;
struct ClientState;
struct ExecutableState;
}  // namespace detail

// A handle to an array or a tuple on a server. The elements never change, and are freed when the
// last handle to them, or to a tuple that holds them, is destroyed or deleted. Copies of a Buffer
// are one handle.
class Buffer {
 public:
  const Type& type() const;

  // A tensor may share its elements, so Copy() it before writing unless it IsExclusive().
  Value Download() const;
  // Returns once the server has the value.
  void Wait() const;
  // New handles to a tuple's elements. Nothing is copied, and this handle stays good.
  std::vector<Buffer> Destructure() const;

  // Gives the handle up now. Work that was asked for earlier is not affected.
  void Delete() const;
  bool is_deleted() const;

 private:
  friend class Client;
  friend class Executable;
  explicit Buffer(std::shared_ptr<detail::BufferState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::BufferState> state_;
};

// A handle to a compiled computation on a server. It is freed as a Buffer is.
class Executable {
 public:
  const std::vector<Type>& parameter_types() const;
  const Type& result_type() const;

  // No data moves, and the arguments stay as they are.
  Buffer Execute(const std::vector<Buffer>& arguments) const;
  // Returns once the server has compiled it.
  void Wait() const;

  void Delete() const;
  bool is_deleted() const;

 private:
  friend class Client;
  explicit Executable(std::shared_ptr<detail::ExecutableState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::ExecutableState> state_;
};

struct ClientOptions {
  // The limit on each wait, after which kDeadlineExceeded is thrown; zero for none. What was waited
  // for goes on.
  std::chrono::milliseconds timeout{0};
  InterruptCheck interrupted;
  // The token and the kind of link. By default they come from the environment.
  std::optional<shoal::ClientOptions> link;
};

// What a server holds for all its clients. Elements that two arrays share count twice.
struct Usage {
  int64_t arrays = 0;
  int64_t bytes = 0;
  int64_t executables = 0;
};

// A connection to one server, which lasts as long as the client or any of its handles. When it
// ends, as it does with the process, the server frees all that it held for it. If the server
// restarts, the client connects anew; its old handles are of no use. Copies share it.
class Client {
 public:
  // `target` is any task's "host:port", with or without "grpc://", and is waited for. An empty one
  // stands for a private server in this process.
  explicit Client(const std::string& target = "", ClientOptions options = {});

  // The server's name, such as "/job:worker/task:0".
  std::string task() const;
  // "in-process", "shared-memory" or "tcp".
  std::string link() const;

  // The server may share the tensors' elements, so write to one only once it IsExclusive() again.
  Buffer Upload(const Value& value) const;
  // Nothing is copied, and the elements' handles stay good.
  Buffer MakeTuple(const std::vector<Buffer>& elements) const;
  Executable Compile(const Computation& computation) const;

  // After the server has carried out this client's earlier calls.
  Usage GetUsage() const;
  // Stops what is running for this client and frees all that it holds.
  void Close() const;

 private:
  std::shared_ptr<detail::ClientState> state_;
};

}  // namespace shoal::remote
