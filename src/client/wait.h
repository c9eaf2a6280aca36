#pragma once

#include "cluster/client_protocol.h"
#include "cluster/deadline.h"

namespace shoal {

// Submits `request` and waits for the reply, cancelling the request at the deadline. The calling
// thread runs what it can of a step, and reads a prompt reply from the link itself.
ClientReply Await(MasterChannel& channel, ClientRequest request, Deadline& deadline);

}  // namespace shoal
