#include "base/cgroup.h"

#include <filesystem>
#include <fstream>

#include "storage/scratch_directory.h"

namespace shoal {
namespace {

class Cgroups : public InScratchDirectory {
 protected:
  void Write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(directory + path).parent_path());
    std::ofstream(directory + path) << text << '\n';
  }
  CgroupLimits Limits() const { return CgroupLimits::Read(directory); }
};

TEST_F(Cgroups, WithoutThemNothingIsLimited) {
  EXPECT_EQ(Limits().memory_bytes, std::nullopt);
  EXPECT_EQ(Limits().cores, std::nullopt);
}

TEST_F(Cgroups, Version2TakesTheTightestAncestor) {
  Write("/proc/self/cgroup", "0::/slurm/job:7/step");
  Write("/proc/self/mountinfo", "30 2 0:26 / /my\\040groups rw shared:4 - cgroup2 cgroup2 rw");
  Write("/my groups/slurm/memory.max", "9000");
  Write("/my groups/slurm/job:7/memory.max", "5000");
  Write("/my groups/slurm/job:7/cpu.max", "max 100000");
  Write("/my groups/slurm/job:7/step/memory.max", "max");
  Write("/my groups/slurm/job:7/step/cpu.max", "250000 100000");
  Write("/my groups/slurm/another/memory.max", "10");
  EXPECT_EQ(Limits().memory_bytes, 5000);
  EXPECT_EQ(Limits().cores, 3);
}

TEST_F(Cgroups, AContainerSeesItsOwnGroupAtTheTop) {
  Write("/proc/self/cgroup", "0::/");
  Write("/proc/self/mountinfo", "30 2 0:26 / /sys/fs/cgroup ro - cgroup2 cgroup rw");
  Write("/sys/fs/cgroup/memory.max", "7000");
  EXPECT_EQ(Limits().memory_bytes, 7000);
  Write("/proc/self/cgroup", "0::/../elsewhere");
  EXPECT_EQ(Limits().memory_bytes, std::nullopt);
}

TEST_F(Cgroups, Version1HasAHierarchyForEachController) {
  Write("/proc/self/cgroup", "5:cpuset:/\n4:memory:/docker/a/inner\n3:cpu,cpuacct:/batch/b\n0::/");
  Write("/proc/self/mountinfo",
        "31 2 0:27 /docker/a /groups/memory rw - cgroup cgroup rw,memory\n"
        "32 2 0:28 / /groups/cpuset rw - cgroup cgroup rw,cpuset\n"
        "33 2 0:29 / /groups/cpu rw - cgroup cgroup rw,cpu,cpuacct");
  Write("/groups/memory/inner/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(Limits().memory_bytes, std::nullopt);
  Write("/groups/memory/memory.limit_in_bytes", "6000");
  EXPECT_EQ(Limits().memory_bytes, 6000);
  Write("/groups/memory/inner/memory.stat", "cache 0\nhierarchical_memory_limit 4000");
  EXPECT_EQ(Limits().memory_bytes, 4000);
  Write("/groups/cpu/batch/b/cpu.cfs_quota_us", "-1");
  Write("/groups/cpu/batch/b/cpu.cfs_period_us", "100000");
  Write("/groups/cpu/batch/cpu.cfs_quota_us", "50000");
  Write("/groups/cpu/batch/cpu.cfs_period_us", "100000");
  EXPECT_EQ(Limits().cores, 1);
}

}  // namespace
}  // namespace shoal
