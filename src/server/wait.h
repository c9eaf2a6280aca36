#pragma once

#include "cluster/client_protocol.h"
#include "cluster/patience.h"

namespace shoal {

// Submits `request` and waits for the reply, cancelling the request when patience ends. The calling
// thread runs what it can of a step, and reads a prompt reply from the link itself.
ClientReply Await(MasterChannel& channel, ClientRequest request, Patience& patience);

}  // namespace shoal
