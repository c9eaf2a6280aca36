// shoal-fuzzer --target=NAME [--seeds=FOLDER] [libFuzzer's flags and folders]. With --seeds it
// first writes the target's seeds there.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <span>

#include "fuzz/targets.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace shoal::fuzz {
namespace {

const Target* target = nullptr;

std::string_view Flag(std::span<char*> arguments, std::string_view prefix) {
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(prefix)) return argument.substr(prefix.size());
  }
  return {};
}

// The targets leave out inputs that would reach the network. Should one get past them, the kernel
// ends the process before it has a socket.
void ForbidSockets() {
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program = {std::size(rules), rules};
  Require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
              prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0,
          "the kernel can forbid sockets");
}

void Initialize(std::span<char*> arguments) {
  for (const Target* each : kTargets) {
    if (each->name == Flag(arguments, "--target=")) target = each;
  }
  Require(target != nullptr, "--target= names checkpoint, cluster, files, graph, link or parsers");
  ForbidSockets();
  setenv("SHOAL_LOG", "off", 0);
  setenv("SHOAL_MEMORY_LIMIT", "4194304", 0);
  const std::string folder(Flag(arguments, "--seeds="));
  if (folder.empty()) return;
  int number = 0;
  for (const std::string& seed : target->seeds())
    std::ofstream(folder + "/seed-" + std::to_string(++number), std::ios::binary) << seed;
}

std::string_view Text(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  Initialize({*argv, static_cast<size_t>(*argc)});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  target->run(Text(data, size));
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  if (target->mutate != nullptr && seed % 4 != 0) {
    const std::string varied = target->mutate(Text(data, size), seed / 4);
    if (!varied.empty() && varied.size() <= max_size) {
      std::memcpy(data, varied.data(), varied.size());
      return varied.size();
    }
  }
  return LLVMFuzzerMutate(data, size, max_size);
}

}  // namespace shoal::fuzz
