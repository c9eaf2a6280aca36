// The calls that change a directory are replaced in this program. The directory as it is before
// each of them is what a kill at that moment would leave.

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <functional>

#include "io/file_system.h"
#include "shoal/checkpoint.h"
#include "storage/checkpoint/checkpoint_writer.h"
#include "storage/scratch_directory.h"
#include "support/status_checks.h"

namespace {

// Gives the errno with which the named call should fail, or 0.
std::function<int(std::string_view)> before_call;

template <typename... Args>
int Intercept(std::string_view name, long number, Args... args) {
  if (const int error = before_call ? before_call(name) : 0) {
    errno = error;
    return -1;
  }
  return static_cast<int>(syscall(number, args...));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" int rename(const char* from, const char* to) noexcept {
  return Intercept("rename", SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
}
extern "C" int link(const char* from, const char* to) noexcept {
  return Intercept("link", SYS_linkat, AT_FDCWD, from, AT_FDCWD, to, 0);
}
extern "C" int remove(const char* path) noexcept {
  const int flags = shoal::IsDirectory(path) ? AT_REMOVEDIR : 0;
  return Intercept("remove", SYS_unlinkat, AT_FDCWD, path, flags);
}
// Waiting for the disk would only slow these tests down.
extern "C" int fsync(int descriptor) {
  return Intercept("fsync", SYS_fcntl, descriptor, F_GETFL) < 0 ? -1 : 0;
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

namespace shoal {
namespace {

class Durability : public InScratchDirectory {
 protected:
  ~Durability() override { before_call = nullptr; }

  // Three slices of one tensor, all equal to `version`, in `shards` data files.
  Status Save(const std::string& to, int version, int shards) {
    std::vector<std::vector<TensorToSave>> contents(shards);
    for (int i = 0; i < 3; ++i) {
      contents[i % shards].push_back({"v", SliceSpec{{3}, {{i, 1}}}, Tensor::Vector({version})});
    }
    if (shards == 1) return WriteCheckpoint(to, contents[0]);
    std::vector<std::string> parts;
    for (const auto& tensors : contents) {
      parts.push_back(StrCat(directory, "/staged", version, "/part", parts.size()));
      SHOAL_RETURN_IF_ERROR(WriteCheckpoint(parts.back(), tensors));
    }
    return MergeCheckpoints(parts, to, true);
  }

  // -1 unless the checkpoint is whole and of one version.
  static int VersionAt(const std::string& at) {
    Tensor value;
    if (!Thrown([&] { value = CheckpointReader(at).Read("v"); }).ok()) return -1;
    const std::span<const int> all = value.values<int>();
    return all[0] == all[1] && all[1] == all[2] ? all[0] : -1;
  }

  void CheckEveryMomentOfRewrites(int link_error) {
    ASSERT_TRUE(IsOk(Save(prefix, 0, 1)));
    int version = 0;
    for (const int shards : {1, 2, 2, 3, 3, 2, 1}) {
      ++version;
      std::vector<int> seen;
      before_call = [&](std::string_view call) {
        seen.push_back(VersionAt(prefix));
        return call == "link" ? link_error : 0;
      };
      const Status saved = Save(prefix, version, shards);
      before_call = nullptr;
      ASSERT_TRUE(IsOk(saved));
      EXPECT_TRUE(std::is_sorted(seen.begin(), seen.end())) << StrJoin(seen);
      EXPECT_EQ(seen.front(), version - 1);
      EXPECT_EQ(seen.back(), version);
      EXPECT_EQ(ListDirectory(directory)->size(), shards + 1);
    }
  }
};

TEST_F(Durability, APrefixIsWholeAtEveryMomentOfARewrite) { CheckEveryMomentOfRewrites(0); }

TEST_F(Durability, SoItIsWithoutHardLinks) { CheckEveryMomentOfRewrites(EPERM); }

TEST_F(Durability, AnyCallMayFail) {
  for (const int shards : {1, 2}) {
    int failures = 0;
    for (int failing = 0;; ++failing) {
      const int old_version = 2 * failing;
      ASSERT_TRUE(IsOk(Save(prefix, old_version, shards)));
      int calls = 0;
      before_call = [&](std::string_view) { return calls++ >= failing ? ENOSPC : 0; };
      const Status saved = Save(prefix, old_version + 1, shards);
      before_call = nullptr;
      EXPECT_GE(VersionAt(prefix), saved.ok() ? old_version + 1 : old_version);
      if (calls <= failing) break;
      if (saved.ok()) continue;
      EXPECT_TRUE(FailsWith(saved, Code::kResourceExhausted, directory));
      ++failures;
    }
    EXPECT_GT(failures, 5);
  }
}

TEST_F(Durability, FilesAndThenTheirNamesAreSynced) {
  std::vector<std::string> calls;
  before_call = [&](std::string_view call) {
    calls.emplace_back(call);
    return 0;
  };
  const Status saved = Save(prefix, 1, 1);
  before_call = nullptr;
  ASSERT_TRUE(IsOk(saved));
  EXPECT_EQ(StrJoin(calls, " "), "fsync fsync rename fsync rename fsync");
}

TEST_F(Durability, TheStateFileAlwaysNamesWholeCheckpoints) {
  CheckpointHistory history({.max_to_keep = 1});
  ASSERT_TRUE(IsOk(Save(prefix + "-1", 1, 2)));
  history.Record(prefix + "-1");
  std::vector<int> seen;
  before_call = [&](std::string_view) {
    seen.push_back(VersionAt(LatestCheckpoint(directory).value_or("")));
    return 0;
  };
  const Status saved = Save(prefix + "-2", 2, 2);
  history.Record(prefix + "-2");
  before_call = nullptr;
  ASSERT_TRUE(IsOk(saved));
  EXPECT_TRUE(std::is_sorted(seen.begin(), seen.end())) << StrJoin(seen);
  EXPECT_EQ(seen.front(), 1);
  EXPECT_EQ(seen.back(), 2);
  EXPECT_FALSE(CheckpointExists(prefix + "-1"));
}

TEST_F(Durability, AReaderIsToldOfARewrite) {
  ASSERT_TRUE(IsOk(Save(prefix, 1, 1)));
  const CheckpointReader reader(prefix);
  ASSERT_TRUE(IsOk(Save(prefix, 2, 1)));
  EXPECT_TRUE(FailsWith(Thrown([&] { reader.Read("v"); }), Code::kAborted, prefix));
}

}  // namespace
}  // namespace shoal
