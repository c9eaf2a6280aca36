#pragma once

#include <memory>
#include <string>

namespace shoal {

class Resource;

// The element of a kResource tensor: the name of state that one task holds.
struct ResourceHandle {
  std::string device;
  std::string container;
  std::string kind;
  std::string name;
  // Saves the look-up on the resource's own task. It does not travel between processes.
  std::shared_ptr<Resource> resolved;
};

}  // namespace shoal
