// Containers and schedulers, as copies of the files that Linux would show.
#include <numeric>

#include <dyseg/framework/ranks/machine_share.h>
#include <dyseg/framework/support/machine.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

class Cgroups : public testing::Test {
 protected:
  Cgroups() { root.write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 8000 kB\n"); }

  void place(const std::string& groups, const std::string& mounts) const {
    root.write("proc/self/cgroup", groups);
    root.write("proc/self/mountinfo", "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n" + mounts);
  }
  void set(const std::string& file, const std::string& text) const { root.write("sys/fs/cgroup/" + file, text + "\n"); }
  size_t memory() const { return available_host_bytes(root.path()); }

  /// On a machine of 64 cores.
  int threads() const {
    CoreAllowance own = CoreAllowance::of_this_process(root.path());
    own.cores.resize(64);
    std::iota(own.cores.begin(), own.cores.end(), 0);
    return own.threads_among({own});
  }

  TempDir root;
};

TEST_F(Cgroups, WithoutAnyTheMachineCounts) {
  EXPECT_EQ(memory(), 8000 << 10);
  EXPECT_EQ(threads(), 64);
}

TEST_F(Cgroups, OfVersionTwoTheTightestCounts) {
  place("0::/jobs/pod:one\n", "30 22 0:26 / /sys/fs/cgroup rw shared:4 master:2 - cgroup2 cgroup2 rw,nsdelegate\n");
  set("jobs/pod:one/memory.max", "max");
  set("jobs/pod:one/cpu.max", "max 100000");
  EXPECT_EQ(threads(), 64);
  set("jobs/memory.max", "5000");
  set("jobs/memory.current", "3000");
  set("jobs/memory.stat", "anon 2000\ninactive_file 700\nactive_file 300");
  set("jobs/cpu.max", "250000 100000");
  EXPECT_EQ(memory(), 3000);
  EXPECT_EQ(threads(), 3);
  set("jobs/pod:one/memory.max", "900");
  set("jobs/pod:one/cpu.max", "50000 50000");
  EXPECT_EQ(memory(), 900);
  EXPECT_EQ(threads(), 1);
}

TEST_F(Cgroups, OfVersionOneAreFoundBelowAContainersMount) {
  place("5:cpuset:/\n4:memory:/a\\x2db/inner\n3:cpu,cpuacct:/a\\x2db/inner\n0::/\n",
        "31 22 0:27 /a\\134x2db /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
        "32 22 0:28 /a\\134x2db /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
        "33 22 0:28 /other /sys/fs/cgroup/other ro - cgroup cgroup rw,memory\n");
  set("other/memory.limit_in_bytes", "1");
  set("memory/memory.limit_in_bytes", "9223372036854771712");
  set("memory/inner/memory.limit_in_bytes", "700");
  set("memory/inner/memory.usage_in_bytes", "300");
  set("memory/inner/memory.stat", "inactive_file 5\ntotal_inactive_file 100");
  EXPECT_EQ(memory(), 500);
  for (const std::string folder : {"cpu,cpuacct/", "cpu,cpuacct/inner/"}) set(folder + "cpu.cfs_period_us", "100000");
  set("cpu,cpuacct/cpu.cfs_quota_us", "400000");
  set("cpu,cpuacct/inner/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(threads(), 4);
  set("cpu,cpuacct/inner/cpu.cfs_quota_us", "20000");
  EXPECT_EQ(threads(), 1);
}

TEST(MachineShare, RanksSplitOnlyWhatTheyHaveInCommon) {
  const CoreAllowance low{{0, 1, 2, 3, 4, 5}};
  const CoreAllowance high{{6, 7, 8, 9, 10, 11}};
  EXPECT_EQ(low.threads_among({low, high}), 6) << "a scheduler gave each its own";
  EXPECT_EQ(low.threads_among({low, low, low, high}), 2);
  EXPECT_EQ(low.threads_among(std::vector(7, low)), 1);
  const CoreAllowance first{low.cores, {{"job", 8}, {"job/task_0", 6}}};
  const CoreAllowance second{high.cores, {{"job", 8}, {"job/task_1", 3}}};
  EXPECT_EQ(first.threads_among({first, second}), 4);
  EXPECT_EQ(second.threads_among({first, second}), 3);
}

TEST(MachineShare, EachRankGetsAGpuOfItsOwn) {
  using Ordinals = std::vector<int>;
  EXPECT_EQ(deal_gpus({{"a", "b", "c"}, {"a", "b", "c"}}), (Ordinals{0, 1}));
  EXPECT_EQ(deal_gpus({{"a"}, {"b"}, {"c"}}), (Ordinals{0, 0, 0})) << "--gpus-per-task=1";
  EXPECT_EQ(deal_gpus({{"a", "b"}, {"c", "d"}, {"a", "b"}, {"c", "d"}}), (Ordinals{0, 0, 1, 1}))
      << "--gpu-bind=closest";
  EXPECT_EQ(deal_gpus({{"a"}, {"a"}}), std::nullopt);
}

}  // namespace
}  // namespace dyseg::test
