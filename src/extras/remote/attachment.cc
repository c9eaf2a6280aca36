#include "extras/remote/attachment.h"

#include "base/errors.h"
#include "base/random.h"
#include "graph/device_name.h"
#include "link/in_process_link.h"
#include "net/settings.h"

namespace shoal::remote {
namespace {

// Orders wait in memory on one side or the other, so a client may run ahead only this far: by
// 1 GiB of uploads or 65,536 orders.
constexpr int64_t kMaxUnconfirmed = int64_t{1} << 30;
constexpr int64_t kWeightOfOrder = 16 << 10;

// An order whose answer is awaited.
class Question final : public shoal::Call {
 public:
  Question(std::shared_ptr<Connection> server, std::function<void(Answer)> on_answer)
      : server_(std::move(server)),
        link_(&server_->link()),
        id_(server_->NewRequestId()),
        on_answer_(std::move(on_answer)) {}

  void Send(const Order& order) {
    const auto on_response = [on_answer = on_answer_](Connection& server, Decoder* response) {
      if (response == nullptr) return on_answer({server.loss()});
      if (response->is_incomplete()) return on_answer({NoMemoryForResponse(server)});
      auto answer = response->Read<Answer>();
      on_answer(response->ok() ? std::move(answer)
                               : Answer{Internal(server.peer().task, " sent a malformed answer")});
    };
    server_->Request(MessageType::kRemoteOrder, id_, on_response, order);
  }

  void Cancel(const Status& cause) override {
    if (!server_->Abandon(id_)) return;
    on_answer_(
        {{cause.code(), StrCat(cause.message(), " while waiting for ", server_->peer().task)}});
  }

  std::span<Link* const> links() const override { return {&link_, 1}; }

 private:
  const std::shared_ptr<Connection> server_;
  Link* const link_;
  const uint64_t id_;
  const std::function<void(Answer)> on_answer_;
};

Result<std::shared_ptr<Connection>> Connect(const std::string& address,
                                            const shoal::ClientOptions& link, bool waits_for_server,
                                            Deadline deadline) {
  SHOAL_RETURN_IF_ERROR(CheckOptions(link));
  const auto peers = std::make_shared<Peers>(PeerIdentity{"", RandomId()}, DialOptions{link},
                                             std::weak_ptr<Connection::Handler>());
  const auto found = std::make_shared<std::shared_ptr<Connection>>();
  const auto start = [&](std::function<void(Status)> done) {
    auto barrier =
        std::make_shared<Barrier>(std::vector{StrCat("the server at ", address)}, std::move(done));
    barrier->Seal();
    const Peers::Persist persist = [barrier](const Status& obstacle) {
      return barrier->NoteObstacle(0, obstacle);
    };
    peers->Connect("", address, waits_for_server ? persist : nullptr,
                   [=](const Result<std::shared_ptr<Connection>>& connection) {
                     if (connection.ok()) *found = *connection;
                     barrier->Answer(0, connection.status());
                   });
    return barrier;
  };
  const Status status = AwaitReply<Status>(start, deadline);
  if (status.ok()) return *found;
  peers->CloseAll();  // In case the attempt succeeds after all.
  if (status.code() != Code::kUnimplemented) return status;
  return Unimplemented("the server at ", address,
                       " speaks only gRPC, as stock TensorFlow does; remote computations need a "
                       "Shoal task, such as `shoal serve`");
}

std::shared_ptr<Connection> ConnectDirectly(const std::shared_ptr<Service>& server,
                                            std::string task) {
  auto [ours, theirs] = MakeInProcessLink({"", RandomId()}, {std::move(task), RandomId()});
  std::make_shared<Connection>(std::move(theirs), "", server)->Start();
  auto connection =
      std::make_shared<Connection>(std::move(ours), "", std::weak_ptr<Connection::Handler>());
  connection->Start();
  return connection;
}

}  // namespace

Status ClientClosed() { return FailedPrecondition("the client has been closed"); }

Attachment::Attachment(std::string address, ClientOptions options, bool waits_for_server)
    : address_(std::move(address)), options_(std::move(options)) {
  if (address_.empty()) {
    private_server_ = std::make_shared<Service>(
        Site{"localhost", 0, PrivateTaskOptionsFromEnvironment().optimize});
    connection_ = ConnectDirectly(private_server_, TaskName("localhost", 0));
  } else {
    connection_ = Connect(address_, *options_.link, waits_for_server, BeginWait()).ValueOrThrow();
  }
}

Deadline Attachment::BeginWait() const {
  Deadline deadline(options_.interrupted);
  deadline.Limit(options_.timeout);
  return deadline;
}

void Attachment::Check() const {
  if (IsInherited()) {
    throw Error(FailedPrecondition(
        "this client belongs to the process that this one was forked from; make a new one"));
  }
  if (is_closed_) throw Error(ClientClosed());
  if (connection_->is_lost()) throw Error(ExplainLoss());
}

void Attachment::CheckSame(const Attachment& other, std::string_view what) const {
  if (&other == this) return;
  other.Check();
  Check();
  // One of the two has yet to notice.
  if (!address_.empty() && other.address_ == address_ &&
      other.connection_->peer().incarnation != connection_->peer().incarnation) {
    throw Error(Restarted());
  }
  throw Error(InvalidArgument(what, " belongs to another client; download it and upload it here"));
}

Status Attachment::Restarted() const {
  return Aborted(DescribePeer(connection_->peer().task, address_),
                 " has restarted, and the buffers and executables that it held are gone. "
                 "Upload and compile them again.");
}

Status Attachment::ExplainLoss() const {
  const std::string server = DescribePeer(connection_->peer().task, address_);
  const auto now = Connect(address_, *options_.link, /*waits_for_server=*/false, BeginWait());
  if (now.status().code() == Code::kCancelled) return now.status();
  if (!now.ok()) {
    return Unavailable("lost ", server, ", and with it this client's buffers and executables; ",
                       now.status().message());
  }
  (*now)->Close();
  if ((*now)->peer().incarnation != connection_->peer().incarnation) return Restarted();
  return Aborted("the connection to ", server,
                 " broke, so it has freed this client's buffers and executables. "
                 "Upload and compile them again.");
}

void Attachment::Tell(const Order& order) {
  Check();
  if (unconfirmed_ > kMaxUnconfirmed) Ask({Order::Kind::kAwait});
  int64_t weight = kWeightOfOrder;
  for (const Tensor& array : order.arrays) weight += static_cast<int64_t>(array.byte_size());
  unconfirmed_ += weight;
  connection_->Send(Encode(MessageType::kRemoteOrder, uint64_t{0}, order));
}

Answer Attachment::Ask(const Order& order) {
  Check();
  Deadline deadline = BeginWait();
  const int64_t covered = unconfirmed_.exchange(0);
  auto answer = AwaitReply<Answer>(
      [&](std::function<void(Answer)> on_answer) {
        auto question = std::make_shared<Question>(connection_, std::move(on_answer));
        question->Send(order);
        return question;
      },
      deadline);
  if (answer.status.ok()) return answer;
  const Code code = answer.status.code();
  if (code == Code::kDeadlineExceeded || code == Code::kCancelled) unconfirmed_ += covered;
  if (code != Code::kUnavailable) throw Error(answer.status);
  throw Error(is_closed_ ? ClientClosed() : ExplainLoss());
}

void Attachment::Release(Handle handle) {
  if (IsInherited()) return;
  connection_->Send(
      Encode(MessageType::kRemoteOrder, uint64_t{0}, Order{Order::Kind::kRelease, {handle}}));
}

void Attachment::Close() {
  if (!IsInherited() && !is_closed_.exchange(true)) connection_->Close();
}

}  // namespace shoal::remote
