#pragma once

#include <memory>

#include "link/channel.h"
#include "link/descriptor.h"

namespace shoal {

std::unique_ptr<Channel> MakeTcpChannel(Descriptor connected);

}  // namespace shoal
