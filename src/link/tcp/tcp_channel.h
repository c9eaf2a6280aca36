#pragma once

#include <memory>

#include "base/descriptor.h"
#include "link/channel.h"

namespace shoal {

std::unique_ptr<Channel> MakeTcpChannel(Descriptor connected);

}  // namespace shoal
