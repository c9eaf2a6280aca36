// What a peer sends. The first byte chooses between a stream's bytes, which are cut into frames,
// and a list of messages, which a task acts on.

#include <algorithm>
#include <cstring>

#include "cluster/step_message.h"
#include "cluster/worker/worker.h"
#include "extras/remote/protocol.h"
#include "link/in_process_link.h"
#include "link/inbox.h"
#include "server/task.h"
#include "targets.h"
#include "wire/encoding.h"

namespace shoal::fuzz {
namespace {

// A message is its header and then its tensors, as TensorProtos.
constexpr std::string_view kMessageMark = "\xf5\xf6";
constexpr std::string_view kTensorMark = "\xf5\xf7";

// Gives the input in pieces of one size. Every ticket borrows the same memory.
class MemoryChannel final : public Channel {
 public:
  explicit MemoryChannel(std::string_view bytes = {}, size_t piece = SIZE_MAX)
      : bytes_(bytes), piece_(piece) {}

  LinkKind kind() const override { return LinkKind::kSharedMemory; }
  int descriptor() const override { return -1; }
  Result<size_t> Read(std::span<const iovec> into) override {
    size_t total = 0;
    for (const iovec& target : into) {
      const size_t size = std::min({target.iov_len, bytes_.size(), piece_ - total});
      std::copy_n(bytes_.data(), size, static_cast<char*>(target.iov_base));
      bytes_.remove_prefix(size);
      total += size;
    }
    return total;
  }
  Result<size_t> Write(std::span<const iovec> /*from*/) override { return size_t{0}; }
  bool HasInput() const override { return !bytes_.empty(); }
  bool WakeOn(bool /*input*/, bool /*room*/) override { return false; }
  void EndOutput() override {}
  void Disconnect() override {}
  Result<Loan> Borrow(uint64_t /*ticket*/) override {
    const auto memory = std::make_shared<Tensor>(Tensor::Zeros(DType::kUInt8, {40'000}));
    return Loan{{memory->data<char>(), memory->byte_size()}, memory};
  }

 private:
  std::string_view bytes_;
  size_t piece_;
};

// The frames' contents, or nothing if the stream is refused.
std::optional<std::vector<std::string>> ReadStream(std::string_view bytes, size_t piece) {
  MemoryChannel channel(bytes, piece);
  Inbox inbox(channel);
  std::vector<std::string> contents;
  const auto note = [&](Frame&& frame) {
    contents.push_back(frame.header);
    for (const Tensor& tensor : frame.tensors) {
      const Result<std::string> encoded = EncodeTensorProto(tensor);
      contents.push_back(encoded.ok() ? *encoded : "");
    }
  };
  while (channel.HasInput()) {
    if (!inbox.Receive(note).ok()) return std::nullopt;
  }
  return contents;
}

bool RunStream(std::string_view bytes, size_t piece) {
  const auto contents = ReadStream(bytes, SIZE_MAX);
  Require(contents == ReadStream(bytes, piece), "frames do not depend on how their bytes arrive");
  return contents && !contents->empty();
}

// A plan with peers would make the task dial the addresses in it.
bool NamesPeers(Frame frame) {
  Decoder message(frame);
  if (message.Read<MessageType>() != MessageType::kRegisterPlan) return false;
  message.Read<uint64_t>();
  return !message.Read<PlanRegistration>().peers.empty();
}

// What a client or a master would make of the message if it were a response.
void ReadAsResponses(const Frame& frame) {
  Frame reply = frame;
  Decoder(reply).Read<ClientReply>();
  Frame answer = frame;
  Decoder(answer).Read<remote::Answer>();
}

class Listening final : public LinkReceiver {
 public:
  void OnFrame(Frame /*frame*/) override {}
  void OnClosed(const Status& /*cause*/) override { is_closed = true; }

  std::atomic<bool> is_closed = false;
};

bool RunMessages(std::string_view input) {
  if (MentionsFileOp(input)) return false;
  // It has no port, and knows of no other task.
  const std::shared_ptr<Task> task = Task::Start({.job = "localhost"}, {});
  const auto [ours, theirs] = MakeInProcessLink({"/job:peer/task:0", 1}, task->identity());
  const auto listening = std::make_shared<Listening>();
  task->Accept(theirs, Origin());
  ours->Start(listening);
  for (const std::string_view message : Split(input, kMessageMark)) {
    const std::vector<std::string_view> parts = Split(message, kTensorMark);
    Frame frame = {std::string(parts[0])};
    for (size_t i = 1; i < parts.size(); ++i) {
      if (Result<Tensor> tensor = DecodeTensorProto(parts[i]); tensor.ok())
        frame.tensors.push_back(*std::move(tensor));
    }
    ReadAsResponses(frame);
    if (!NamesPeers(frame)) ours->Send(std::move(frame)).IgnoreError();
  }
  const bool was_accepted = !listening->is_closed;
  ours->Close();
  task->Stop();
  return was_accepted;
}

bool Run(std::string_view input) {
  if (input.empty()) return false;
  const auto choice = static_cast<uint8_t>(input[0]);
  return choice % 2 == 0 ? RunMessages(input.substr(1)) : RunStream(input.substr(1), choice);
}

std::string Record(RecordKind kind, std::string_view payload) {
  std::string record;
  PutFixed(record, static_cast<uint32_t>(kind));
  PutFixed(record, static_cast<uint32_t>(payload.size()));
  return record.append(payload);
}

std::string StreamOf(const Frame& frame) {
  MemoryChannel channel;
  std::string head;
  const std::vector<Tensor> bulk = EncodeFrame(frame, channel, head);
  std::string stream = "\x1f" + Record(RecordKind::kHeartbeat, "");
  if (bulk.empty()) return stream + Record(RecordKind::kWholeFrame, head);
  stream += Record(RecordKind::kHeadPart, head.substr(0, 3));
  stream += Record(RecordKind::kHeadEnd, head.substr(3));
  for (const Tensor& tensor : bulk)
    stream += Record(RecordKind::kBulk, {tensor.data<char>(), tensor.byte_size()});
  return stream;
}

std::string ListOf(const std::vector<Frame>& frames) {
  std::vector<std::string> messages;
  for (const Frame& frame : frames) {
    messages.push_back(frame.header);
    for (const Tensor& tensor : frame.tensors)
      messages.back() += StrCat(kTensorMark, *EncodeTensorProto(tensor));
  }
  return '\0' + StrJoin(messages, kMessageMark);
}

std::string ClientSession(const GraphDef& graph) {
  using Kind = ClientRequest::Kind;
  const StepSignature last = {.fetches = {{static_cast<int>(graph.nodes.size()) - 1, 0}}};
  const std::vector<ClientRequest> requests = {
      {.kind = Kind::kOpen},
      {.kind = Kind::kExtend, .nodes = graph.nodes},
      {.kind = Kind::kPrepare, .signature = last},
      {.kind = Kind::kRun, .handle = 0},
      {.kind = Kind::kStartPartialRun, .signature = last},
      {.kind = Kind::kContinuePartialRun, .handle = 1, .signature = last},
      {.kind = Kind::kListDevices},
      {.kind = Kind::kReset, .containers = {"a"}}};
  std::vector<Frame> frames;
  for (const ClientRequest& request : requests)
    frames.push_back(Encode(MessageType::kClientRequest, frames.size(), request));
  frames.push_back(Encode(MessageType::kCancelRequest, 3, Cancelled("enough")));
  return ListOf(frames);
}

std::string MastersSession() {
  const Attrs port = {{"T", DType::kFloat32}, {"port", 0},          {"peer", 0},
                      {"peer_port", 0},       {"tensor_name", "x"}, {"send_device", ""},
                      {"recv_device", ""}};
  Attrs other_port = port;
  other_port.Set("port", 1);
  const GraphDef echo = {{{"in", "_Recv", {}, "", port}, {"out", "_Send", {"in"}, "", other_port}}};
  const StepId id = {7, 1};
  StepMessageWriter step;
  step.Begin(id);
  step.Add(StepOrder{.plan = 1});
  step.Add(Parcel{.kind = Parcel::Kind::kPushed, .tensor = Tensor::Scalar(1.0F)});
  return ListOf({Encode(MessageType::kRegisterPlan, 0, PlanRegistration{7, false, 1}, echo),
                 step.Take(), Encode(MessageType::kStopWaiting, id),
                 Encode(MessageType::kAbortStep, id), Encode(MessageType::kCredit, 100),
                 Encode(MessageType::kClearContainers, 1, std::vector<std::string>()),
                 Encode(MessageType::kDropSession, id.session)});
}

std::string RemoteSession() {
  using Kind = remote::Order::Kind;
  const GraphDef negate = {
      {{"x", "Placeholder", {}, "", {{"dtype", DType::kFloat32}, {"shape", Shape()}}},
       {"y", "Neg", {"x"}, "", {{"T", DType::kFloat32}}}}};
  const std::vector<remote::Order> orders = {
      {.kind = Kind::kUpload, .results = {1}, .arrays = {Tensor::Scalar(1.0F)}},
      {.kind = Kind::kCompile, .results = {2}, .source = {"negate", negate, {{0, 0}}, {{1, 0}}}},
      {.kind = Kind::kExecute, .handles = {2, 1}, .results = {3}},
      {.kind = Kind::kDownload, .handles = {3}},
      {.kind = Kind::kRelease, .handles = {1}}};
  std::vector<Frame> frames;
  for (const remote::Order& order : orders)
    frames.push_back(Encode(MessageType::kRemoteOrder, frames.size(), order));
  return ListOf(frames);
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds = {
      StreamOf({"small", {Tensor::Scalar(true), Tensor::Vector<std::string>({"a", ""})}}),
      StreamOf({"large", {Tensor::Zeros(DType::kBool, {2, 4'100}), Tensor::Scalar(1.0)}}),
      MastersSession(), RemoteSession()};
  for (const GraphDef& graph : SampleGraphs()) seeds.push_back(ClientSession(graph));
  return seeds;
}

}  // namespace

const Target kLink = {"link", Run, Seeds};

}  // namespace shoal::fuzz
