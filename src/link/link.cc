#include "link/link.h"

namespace shoal {

std::string_view ToString(LinkKind kind) {
  switch (kind) {
    case LinkKind::kInProcess:
      return "in-process";
    case LinkKind::kSharedMemory:
      return "shared-memory";
    case LinkKind::kGrpc:
      return "grpc";
    case LinkKind::kTcp:
      break;
  }
  return "tcp";
}

}  // namespace shoal
