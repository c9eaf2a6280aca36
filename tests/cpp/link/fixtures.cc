#include "link/fixtures.h"

#include <poll.h>

#include <array>
#include <cstring>
#include <future>
#include <stdexcept>
#include <thread>

#include "net/socket.h"

namespace shoal {
namespace {

constexpr std::chrono::milliseconds kPatience = std::chrono::seconds(60);

void Require(bool in_time) {
  if (!in_time) throw std::runtime_error("waited in vain");
}

void Await(const Descriptor& socket, int16_t events) {
  pollfd request{.fd = socket.get(), .events = events};
  Require(poll(&request, 1, kPatience.count()) == 1);
}

}  // namespace

ScopedVariable::ScopedVariable(const char* name, const char* value) : name_(name) {
  if (const char* before = std::getenv(name)) before_ = before;
  setenv(name, value, 1);
}

ScopedVariable::~ScopedVariable() {
  if (before_) {
    setenv(name_, before_->c_str(), 1);
  } else {
    unsetenv(name_);
  }
}

const char* TransportFor(LinkKind kind) {
  if (kind == LinkKind::kInProcess) return "auto";
  return kind == LinkKind::kSharedMemory ? "shm" : "tcp";
}

std::string NameOf(const ::testing::TestParamInfo<LinkKind>& info) {
  std::string name(ToString(info.param));
  std::replace(name.begin(), name.end(), '-', '_');
  return name;
}

void WaitUntil(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!condition()) {
    Require(std::chrono::steady_clock::now() < deadline);
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

std::shared_ptr<Recorder> Recorder::On(Link& link, std::function<void(Frame)> on_frame) {
  auto recorder = std::make_shared<Recorder>();
  recorder->on_frame_ = std::move(on_frame);
  link.Start(recorder);
  return recorder;
}

void Recorder::OnFrame(Frame frame) {
  EXPECT_FALSE(busy_.exchange(true));
  EXPECT_FALSE(closed());
  if (on_frame_) {
    on_frame_(std::move(frame));
  } else {
    const std::lock_guard lock(mutex_);
    frames_.push_back(std::move(frame));
    changed_.notify_all();
  }
  busy_ = false;
}

void Recorder::OnClosed(const Status& cause) {
  EXPECT_FALSE(busy_);
  EXPECT_FALSE(closed());
  EXPECT_TRUE(FailsWith(cause, Code::kUnavailable));
  on_frame_ = nullptr;
  const std::lock_guard lock(mutex_);
  cause_ = cause;
  changed_.notify_all();
}

Frame Recorder::Next() {
  std::unique_lock lock(mutex_);
  Require(changed_.wait_for(lock, kPatience, [&] { return !frames_.empty() || !cause_.ok(); }));
  if (frames_.empty()) throw Error(cause_);
  Frame frame = std::move(frames_.front());
  frames_.pop_front();
  return frame;
}

Status Recorder::WaitUntilClosed() {
  std::unique_lock lock(mutex_);
  Require(changed_.wait_for(lock, kPatience, [&] { return !cause_.ok(); }));
  return cause_;
}

size_t Recorder::waiting() {
  const std::lock_guard lock(mutex_);
  return frames_.size();
}

bool Recorder::closed() {
  const std::lock_guard lock(mutex_);
  return !cause_.ok();
}

std::shared_ptr<Recorder> Echo(const std::shared_ptr<Link>& link) {
  return Recorder::On(*link, [link](Frame frame) { link->Send(std::move(frame)).IgnoreError(); });
}

TestTask::TestTask(const Address& address) {
  const ServerOptions options = ServerOptions::FromEnvironment();
  listener_ = Listener::Bind(address, options).ValueOrThrow();
  const auto keep = [this](std::shared_ptr<Link> link, const Origin& /*origin*/) {
    const std::lock_guard lock(mutex_);
    links_.push_back(std::move(link));
  };
  listener_->Accept({"/job:ps/task:0", 11}, AdmissionOfLoneTask(options), keep, nullptr);
}

std::shared_ptr<Admission> AdmissionOfLoneTask(const ServerOptions& options) {
  return std::make_shared<Admission>(options, [] { return std::vector<std::string>(); });
}

std::shared_ptr<Link> TestTask::NextLink() {
  std::shared_ptr<Link> link;
  WaitUntil([&] {
    const std::lock_guard lock(mutex_);
    if (links_.empty()) return false;
    link = std::move(links_.front());
    links_.pop_front();
    return true;
  });
  return link;
}

Result<std::shared_ptr<Link>> DialAndWait(const Address& address) {
  const auto promise = std::make_shared<std::promise<Result<std::shared_ptr<Link>>>>();
  auto future = promise->get_future();
  Dial(address, {"/job:worker/task:1", 22}, {ClientOptions::FromEnvironment()},
       [promise](Result<std::shared_ptr<Link>> link) { promise->set_value(std::move(link)); });
  Require(future.wait_for(kPatience) == std::future_status::ready);
  return future.get();
}

LinkPair::LinkPair(LinkKind kind) {
  const ScopedVariable transport("SHOAL_TRANSPORT", TransportFor(kind));
  TestTask task;
  ours = DialAndWait(task.address()).ValueOrThrow();
  theirs = task.NextLink();
}

LinkPair::~LinkPair() {
  if (ours != nullptr) ours->Close();
  if (theirs != nullptr) theirs->Close();
}

Tensor Patterned(DType dtype, size_t bytes, int seed) {
  Tensor tensor(dtype, {static_cast<int64_t>(bytes / SizeOf(dtype))});
  // A prime period shows any byte that lands in the wrong place.
  std::array<uint8_t, 4099> period{};
  uint32_t state = seed;
  for (uint8_t& byte : period) {
    state = state * 1664525 + 1013904223;
    byte = state >> (dtype == DType::kBool ? 31 : 24);
  }
  for (size_t at = 0; at < tensor.byte_size(); at += period.size()) {
    std::memcpy(tensor.mutable_data<char>() + at, period.data(),
                std::min(period.size(), tensor.byte_size() - at));
  }
  return tensor;
}

RawSocket RawSocket::ConnectTo(const Address& address) {
  Descriptor socket = StartConnecting(EndpointsWithoutLookUp(address).front());
  Await(socket, POLLOUT);
  return RawSocket(std::move(socket));
}

RawSocket RawSocket::AcceptFrom(const Descriptor& listening) {
  Await(listening, POLLIN);
  return RawSocket(AcceptConnection(listening));
}

void RawSocket::Write(std::string_view bytes) const {
  while (!bytes.empty()) {
    Await(socket_, POLLOUT);
    const ssize_t sent = send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0) return;
    bytes.remove_prefix(sent);
  }
}

std::string RawSocket::ReadUntilClosed() const {
  std::string bytes;
  while (true) {
    Await(socket_, POLLIN);
    std::array<char, 4096> piece{};
    const ssize_t got = recv(socket_.get(), piece.data(), piece.size(), 0);
    if (got <= 0) return bytes;
    bytes.append(piece.data(), got);
  }
}

void RawSocket::EndOutput() const { shutdown(socket_.get(), SHUT_WR); }

}  // namespace shoal
