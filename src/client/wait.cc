#include "client/wait.h"

namespace shoal {

ClientReply Await(MasterChannel& channel, ClientRequest request, Deadline& deadline) {
  return AwaitReply<ClientReply>(
      [&](OnReply on_reply) {
        return channel.Submit(std::move(request), Runner::kDedicated, std::move(on_reply));
      },
      deadline);
}

}  // namespace shoal
