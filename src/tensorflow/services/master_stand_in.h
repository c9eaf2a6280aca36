#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "cluster/client_protocol.h"
#include "cluster/connection.h"
#include "tensorflow/services/stock_link.h"

namespace shoal::interop {

// Carries out what one Shoal session asks of its master, by calling a stock server's MasterService.
// Thread-safe.
class MasterStandIn : public std::enable_shared_from_this<MasterStandIn> {
 public:
  explicit MasterStandIn(StockServer server) : server_(std::move(server)) {}

  // False if the message is not for a master.
  bool OnMessage(Connection& client, MessageType type, Decoder& message);
  // The link has ended, and with it the session.
  void Close();

 private:
  // A request that is being carried out.
  struct Errand {
    void Reply(const ClientReply& reply) const { client->Respond(id, reply); }

    std::shared_ptr<Connection> client;
    uint64_t id = 0;
  };
  struct State {
    std::string handle;
    std::vector<std::string> device_filters;
    int64_t graph_version = 0;
    // By id.
    std::vector<std::string> node_names;
    // Stock plans by itself, so a plan here is only its signature.
    std::map<StepSignature, uint64_t> plan_handles;
    std::vector<StepSignature> plans;
    std::map<uint64_t, std::string> partial_runs;
  };

  Status Serve(const Errand& errand, ClientRequest request);
  template <typename Response>
  void Ask(const Errand& errand, const char* method, const Message& request,
           std::function<ClientReply(Response&, std::vector<NamedValue>)> translate,
           CallOptions options = {});

  void Open(const Errand& errand, const SessionOptions& options);
  void Extend(const Errand& errand, uint64_t first, std::vector<NodeDef> nodes);
  uint64_t Prepare(StepSignature signature);
  Status Run(const Errand& errand, ClientRequest request);
  Status StartPartialRun(const Errand& errand, const StepSignature& signature);
  void ListDevices(const Errand& errand);
  void Reset(const Errand& errand, const std::vector<std::string>& containers);
  void CloseSession(std::function<void()> done);

  const StockServer server_;
  Guarded<State> state_;
  // By the client's ids.
  CallSet calls_;
};

}  // namespace shoal::interop
