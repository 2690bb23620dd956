// The cores and memory that a process may use, as containers and other users leave them.

#include <sched.h>

#include <map>

#include "runtime/base/cgroup.h"
#include "tests/launcher/launch.h"

namespace paddle_dp::test {
namespace {

template <class Result = CgroupLimits>
Result limits_in(const std::map<std::string, std::string>& files,
                 Result (*read)(const std::filesystem::path&) = read_cgroup_limits) {
  const ScratchDir root;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    root.write(name, text);
  }
  return read(root.path());
}

constexpr const char* version_2_mount = "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw\n";

TEST(Cgroup, APodSeesItsOwnGroupAsTheRoot) {
  const CgroupLimits limits = limits_in({{"proc/self/cgroup", "0::/\n"},
                                         {"proc/self/mountinfo", version_2_mount},
                                         {"sys/fs/cgroup/cpu.max", "450000 100000\n"},
                                         {"sys/fs/cgroup/memory.max", "8589934592\n"}});
  EXPECT_EQ(limits.usable_cores(96), 4);
  EXPECT_EQ(limits.usable_cores(2), 2);
  EXPECT_EQ(limits.memory_bytes, int64_t{8} << 30);
}

TEST(Cgroup, AvailableMemoryCountsCachedFilesAsFree) {
  std::map<std::string, std::string> files{{"proc/meminfo", "MemFree: 1 kB\nMemAvailable: 9 kB\n"},
                                           {"proc/self/cgroup", "0::/\n"},
                                           {"proc/self/mountinfo", version_2_mount}};
  EXPECT_EQ(limits_in(files, available_memory), 9 * 1024);
  files.insert({{"sys/fs/cgroup/memory.max", "5000\n"},
                {"sys/fs/cgroup/memory.current", "4900\n"},
                {"sys/fs/cgroup/memory.stat", "anon 4000\ninactive_file 600\nactive_file 300\n"}});
  EXPECT_EQ(limits_in(files, available_memory), 1000);
}

TEST(Cgroup, TheTightestLimitOfAnyAncestorCounts) {
  const CgroupLimits limits = limits_in({{"proc/self/cgroup", "0::/job_7/step:0/task\n"},
                                         {"proc/self/mountinfo", version_2_mount},
                                         {"sys/fs/cgroup/job_7/memory.max", "1000\n"},
                                         {"sys/fs/cgroup/job_7/cpu.max", "800000 100000\n"},
                                         {"sys/fs/cgroup/job_7/step:0/memory.max", "2000\n"},
                                         {"sys/fs/cgroup/job_7/step:0/cpu.max", "25000 50000\n"},
                                         {"sys/fs/cgroup/job_7/step:0/task/memory.max", "max\n"},
                                         {"sys/fs/cgroup/job_7/step:0/task/cpu.max", "max 100000\n"},
                                         {"sys/fs/cgroup/job_8/memory.max", "5\n"}});
  EXPECT_EQ(limits.cores, 0.5);
  EXPECT_EQ(limits.usable_cores(96), 1);
  EXPECT_EQ(limits.memory_bytes, 1000);
}

TEST(Cgroup, Version1MountsOnlyTheContainersPart) {
  std::map<std::string, std::string> files{
      {"proc/self/cgroup", "5:cpuset:/other\n4:memory:/docker/a1\n3:cpu,cpuacct:/docker/a1\n0::/\n"},
      {"proc/self/mountinfo",
       "39 36 0:35 /other /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
       "40 36 0:36 /docker/a1 /sys/fs/cgroup/memory ro master:9 - cgroup cgroup rw,memory\n"
       "41 36 0:37 /docker/a1 /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"},
      {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "300000\n"},
      {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
      {"sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n"}};
  EXPECT_EQ(limits_in(files).cores, 3);
  EXPECT_EQ(limits_in(files).memory_bytes, 4096);
  files["sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us"] = "-1\n";
  files["sys/fs/cgroup/memory/memory.limit_in_bytes"] = "9223372036854771712\n";
  EXPECT_FALSE(limits_in(files).cores);
  EXPECT_FALSE(limits_in(files).memory_bytes);
}

TEST(Cgroup, WhatCannotBeReadIsNoLimit) {
  EXPECT_EQ(limits_in({}).usable_cores(96), 96);
  EXPECT_FALSE(limits_in({{"proc/self/cgroup", "0::/../outside\n"},
                          {"proc/self/mountinfo", version_2_mount},
                          {"sys/fs/cgroup/memory.max", "1000\n"}})
                   .memory_bytes);
}

bool has_two_cpus() {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_COUNT(&cpus) >= 2;
}

// Runs `command` where the cgroups' folders are covered by ones that promise one core and 64 MiB.
Outcome run_in_small_container(const Words& command, const Environment& environment = {}) {
  const Words cover = shell(R"(for folder in $(findmnt -nlo TARGET -t cgroup,cgroup2); do
    mount -t tmpfs none "$folder" && (cd "$folder" && echo 100000 | tee cpu.cfs_quota_us >cpu.cfs_period_us &&
      echo 100000 100000 >cpu.max && echo 67108864 | tee memory.max >memory.limit_in_bytes) || exit
    done && exec "$0" "$@")");
  return run(Words{"env", "-u", "OMP_NUM_THREADS", "unshare", "--mount"} + cover + Words{"env"} +
             assignments(environment) + command);
}

TEST(Cgroup, ThreadsRanksAndMemoryFollowTheLimits) {
  if (!has_two_cpus() || run(shell("unshare --mount findmnt -t cgroup,cgroup2")).status != 0) {
    GTEST_SKIP() << "this needs two CPUs, cgroups, and a user who can make mount namespaces";
  }
  const std::string probe = built("tests/bin/host_probe");
  EXPECT_THAT(run_in_small_container({probe, "threads"}), Ended(0, "1"));
  EXPECT_THAT(run_in_small_container({probe, "threads"}, {{"OMP_NUM_THREADS", "2"}}), Ended(0, "2"));
  EXPECT_THAT(run_in_small_container(launch_command("--log_dir '' --nproc cpu", shell("echo $WORLD_SIZE"))),
              Ended(0, "[rank 0] 1\n"));
  EXPECT_THAT(run_in_small_container({probe, "allocate", "8000000"}), Ended(0, "8000000"));
  if (split_list(read_file("/proc/swaps"), "\n").size() > 1) return;
  EXPECT_THAT(run_in_small_container({probe, "allocate", "100000000"}), Ended(1, HasSubstr("out of memory on cpu")));
}

TEST(Threads, StopSpinningOnABusyHost) {
  if (!has_two_cpus()) GTEST_SKIP() << "this needs two CPUs";
  EXPECT_THAT(run({"env", "-u", "OMP_WAIT_POLICY", "-u", "GOMP_SPINCOUNT", built("tests/bin/host_probe"), "spin"}),
              Ended(0, "sleeps"));
}

}  // namespace
}  // namespace paddle_dp::test
