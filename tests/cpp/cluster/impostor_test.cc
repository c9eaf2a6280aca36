#include <future>

#include "cluster/connection.h"
#include "link/network.h"
#include "net/admission.h"
#include "shoal/shoal.h"
#include "support/status_checks.h"

namespace shoal {
namespace {

TEST(Impostor, WhoeverATaskCallsCannotAskAnythingOfIt) {
  const std::unique_ptr<Listener> port = Listener::Bind({"127.0.0.1", 0}, {}).ValueOrThrow();
  std::promise<std::shared_ptr<Link>> called;
  port->Accept(
      {"/job:ps/task:0", 1},
      std::make_shared<Admission>(ServerOptions(), [] { return std::vector<std::string>(); }),
      [&](std::shared_ptr<Link> link, const Origin&) { called.set_value(std::move(link)); },
      nullptr);
  const Server worker({{"ps", {ToString(port->address())}}, {"worker", {"127.0.0.1:0"}}}, "worker",
                      0, ServerOptions());
  Session session(Graph(), worker.target());
  ASSERT_EQ(session.ListDevices().size(), 2);

  const auto connection = std::make_shared<Connection>(called.get_future().get(), "",
                                                       std::weak_ptr<Connection::Handler>());
  connection->Start();
  const auto was_answered = std::make_shared<std::promise<bool>>();
  connection->Request(
      MessageType::kReport, connection->NewRequestId(),
      [=](Connection&, Decoder* body) { was_answered->set_value(body != nullptr); });
  EXPECT_FALSE(was_answered->get_future().get());
}

}  // namespace
}  // namespace shoal
