// gRPC reads a large message into pieces of 64 KiB from malloc, which gives them back to the system
// afterwards, and touching them anew costs more than the read itself. gRPC has no setting for this,
// so the linker diverts its one function for such pieces to here, where they come from the
// buffer pool. With a release of gRPC that lacks the function, this file does nothing.

#include <grpc/event_engine/memory_request.h>
#include <grpc/slice.h>

#include "base/buffer_pool.h"

namespace shoal::rpc {

using grpc_event_engine::experimental::MemoryRequest;

[[gnu::weak]] grpc_slice GrpcsMakeSlice(void* allocator,
                                        MemoryRequest request) asm("__real_" SHOAL_MAKE_SLICE);
grpc_slice MakeSlice(void* allocator, MemoryRequest request) asm("__wrap_" SHOAL_MAKE_SLICE);

grpc_slice MakeSlice(void* allocator, MemoryRequest request) {
  constexpr size_t kPieceBytes = 64 << 10;
  void* piece = request.max() == kPieceBytes ? AllocateBuffer(kPieceBytes) : nullptr;
  if (piece == nullptr) return GrpcsMakeSlice(allocator, request);
  return grpc_slice_new(piece, kPieceBytes, [](void* used) { FreeBuffer(used, kPieceBytes); });
}

}  // namespace shoal::rpc
