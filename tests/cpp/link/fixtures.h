#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/descriptor.h"
#include "link/network.h"
#include "net/admission.h"
#include "support/status_checks.h"

// Every wait here is bounded, and throws when its time is up.

namespace shoal {

// Sets an environment variable for a while.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value);
  ~ScopedVariable();

 private:
  const char* name_;
  std::optional<std::string> before_;
};

// The value of SHOAL_TRANSPORT that gives `kind` between two ends in one process.
const char* TransportFor(LinkKind kind);
std::string NameOf(const ::testing::TestParamInfo<LinkKind>& info);

void WaitUntil(const std::function<bool()>& condition);

// Keeps what arrives, and fails the test if calls overlap or follow OnClosed.
class Recorder : public LinkReceiver {
 public:
  // Starts `link`. `on_frame`, if given, gets the frames instead.
  static std::shared_ptr<Recorder> On(Link& link, std::function<void(Frame)> on_frame = {});

  void OnFrame(Frame frame) override;
  void OnClosed(const Status& cause) override;

  Frame Next();
  Status WaitUntilClosed();
  size_t waiting();
  bool closed();

 private:
  std::function<void(Frame)> on_frame_;
  std::atomic<bool> busy_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Frame> frames_;
  Status cause_;
};

// Starts `link` so that it sends every frame back.
std::shared_ptr<Recorder> Echo(const std::shared_ptr<Link>& link);

// A listener that answers as "/job:ps/task:0" with incarnation 11, and keeps its links.
class TestTask {
 public:
  explicit TestTask(const Address& address = {"localhost", 0});

  const Address& address() const { return listener_->address(); }
  std::shared_ptr<Link> NextLink();

 private:
  std::mutex mutex_;
  std::deque<std::shared_ptr<Link>> links_;
  std::unique_ptr<Listener> listener_;
};

// Calls as "/job:worker/task:1" with incarnation 22.
std::shared_ptr<Admission> AdmissionOfLoneTask(const ServerOptions& options = {});

Result<std::shared_ptr<Link>> DialAndWait(const Address& address);

// Two ends that are not yet started.
struct LinkPair {
  explicit LinkPair(LinkKind kind);
  ~LinkPair();

  std::shared_ptr<Link> ours;
  std::shared_ptr<Link> theirs;
};

// A plain tensor of `bytes` bytes whose content depends on `seed`.
Tensor Patterned(DType dtype, size_t bytes, int seed = 0);

// A plain connection, for playing a peer that misbehaves.
class RawSocket {
 public:
  explicit RawSocket(Descriptor socket) : socket_(std::move(socket)) {}
  static RawSocket ConnectTo(const Address& address);
  static RawSocket AcceptFrom(const Descriptor& listening);

  void Write(std::string_view bytes) const;
  std::string ReadUntilClosed() const;
  void EndOutput() const;

 private:
  Descriptor socket_;
};

}  // namespace shoal
