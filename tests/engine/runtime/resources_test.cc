// CPU quotas and memory limits, read from made-up /proc and /sys trees.
#include "tilewire/engine/runtime/resources.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <thread>

namespace tilewire {
namespace {

class Resources : public ::testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void Write(const std::string& path, const std::string& text) const {
    const std::filesystem::path file = root_ + path;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file) << text << '\n';
  }

  int Threads() const { return AvailableThreads(root_); }
  int64_t Memory() const { return AvailableMemory(root_); }

  void WriteCache(int index, const char* level, const char* type, const char* size,
                  const char* sharers) const {
    const std::string folder = "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index);
    Write(folder + "/level", level);
    Write(folder + "/type", type);
    Write(folder + "/size", size);
    Write(folder + "/shared_cpu_map", sharers);
  }
  int64_t Cache(int level) const { return CacheBytesPerCore(level, root_); }

  static cpu_set_t Affinity() {
    cpu_set_t mask;
    EXPECT_EQ(sched_getaffinity(0, sizeof(mask), &mask), 0);
    return mask;
  }

  static int Processors() {
    const cpu_set_t mask = Affinity();
    return CPU_COUNT(&mask);
  }

  static int64_t MachineMemory() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

 private:
  std::string root_ = ::testing::TempDir() + "tilewire_resources_" + std::to_string(getpid());
};

TEST_F(Resources, AreTheMachinesWithoutACgroup) {
  EXPECT_EQ(Threads(), Processors());
  EXPECT_EQ(Memory(), MachineMemory());
}

TEST_F(Resources, HaveTheCachesThatTheKernelReports) {
  EXPECT_EQ(Cache(1), 0);
  // As on a Graviton 3.
  Write("/sys/devices/system/cpu/cpu0/topology/thread_siblings", "00000000,00000001");
  WriteCache(0, "1", "Instruction", "32K", "00000000,00000001");
  WriteCache(1, "1", "Data", "64K", "00000000,00000001");
  WriteCache(2, "2", "Unified", "1024K", "00000000,00000001");
  EXPECT_EQ(Cache(1), 64 << 10);
  EXPECT_EQ(Cache(2), 1 << 20);
  EXPECT_EQ(Cache(3), 0);
}

TEST_F(Resources, ShareACacheAmongCoresButNotAmongTheirThreads) {
  Write("/sys/devices/system/cpu/cpu0/topology/thread_siblings", "01,00000001");
  WriteCache(0, "1", "Data", "48K", "01,00000001");
  WriteCache(1, "2", "Unified", "2048K", "0f,0000000f");
  EXPECT_EQ(Cache(1), 48 << 10);
  EXPECT_EQ(Cache(2), 512 << 10);
}

TEST_F(Resources, FollowTheAffinityMask) {
  std::jthread([this] {
    cpu_set_t mask = Affinity();
    for (int cpu = 0; CPU_COUNT(&mask) > 1; ++cpu) CPU_CLR(cpu, &mask);
    ASSERT_EQ(sched_setaffinity(0, sizeof(mask), &mask), 0);
    EXPECT_EQ(Threads(), 1);
  }).join();
}

TEST_F(Resources, RoundAVersion2QuotaUp) {
  Write("/proc/self/cgroup", "0::/");
  Write("/sys/fs/cgroup/cpu.max", "150000 100000");
  EXPECT_EQ(Threads(), std::min(2, Processors()));
  Write("/sys/fs/cgroup/cpu.max", "10000 100000");
  EXPECT_EQ(Threads(), 1);
  Write("/sys/fs/cgroup/cpu.max", "999900000 100000");
  EXPECT_EQ(Threads(), Processors());
}

TEST_F(Resources, TakeTheTightestLimitOfAllAncestors) {
  Write("/proc/self/cgroup", "0::/pods/pod/container");
  Write("/sys/fs/cgroup/pods/pod/container/cpu.max", "max 100000");
  Write("/sys/fs/cgroup/pods/pod/cpu.max", "100000 100000");
  Write("/sys/fs/cgroup/pods/pod/container/memory.max", "8000000");
  Write("/sys/fs/cgroup/pods/pod/memory.max", "max");
  Write("/sys/fs/cgroup/pods/memory.max", "5000000");
  EXPECT_EQ(Threads(), 1);
  EXPECT_EQ(Memory(), 5000000);
}

TEST_F(Resources, ReadVersion1Controllers) {
  Write("/proc/self/cgroup", "7:cpuset:/other\n5:memory:/job\n4:cpu,cpuacct:/job\n0::/");
  Write("/sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "50000");
  Write("/sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000");
  Write("/sys/fs/cgroup/memory/job/memory.limit_in_bytes", "7000000");
  EXPECT_EQ(Threads(), 1);
  EXPECT_EQ(Memory(), 7000000);
}

// Without a cgroup namespace, a container sees its host's path but has its own group mounted.
TEST_F(Resources, FindAContainersVersion1LimitsAtTheMountPoint) {
  Write("/proc/self/cgroup", "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc");
  Write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000");
  Write("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  Write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "7000000");
  EXPECT_EQ(Threads(), 1);
  EXPECT_EQ(Memory(), 7000000);
}

TEST_F(Resources, IgnoreVersion1sWaysOfSayingUnlimited) {
  Write("/proc/self/cgroup", "5:memory:/\n4:cpu,cpuacct:/");
  Write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
  Write("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  Write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(Threads(), Processors());
  EXPECT_EQ(Memory(), MachineMemory());
}

TEST_F(Resources, IgnoreFilesThatMakeNoSense) {
  Write("/proc/self/cgroup", "nonsense\n0::/");
  Write("/sys/fs/cgroup/memory.max", "plenty");
  for (const char* quota : {"", "100000 0", "many 100000"}) {
    Write("/sys/fs/cgroup/cpu.max", quota);
    EXPECT_EQ(Threads(), Processors()) << quota;
  }
  EXPECT_EQ(Memory(), MachineMemory());
}

}  // namespace
}  // namespace tilewire
