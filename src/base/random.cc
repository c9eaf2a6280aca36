#include "base/random.h"

#include <sys/random.h>

#include <cerrno>

#include "base/errors.h"

namespace shoal {

uint64_t RandomId() {
  uint64_t id = 0;
  while (id == 0) SHOAL_CHECK(getrandom(&id, sizeof(id), 0) >= 0 || errno == EINTR);
  return id;
}

}  // namespace shoal
