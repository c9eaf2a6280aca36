#include "server/wait.h"

namespace shoal {

ClientReply Await(MasterChannel& channel, ClientRequest request, Patience& patience) {
  return AwaitReply<ClientReply>(
      [&](OnReply on_reply) {
        return channel.Submit(std::move(request), Runner::kDedicated, std::move(on_reply));
      },
      patience);
}

}  // namespace shoal
