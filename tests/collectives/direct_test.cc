// Large private buffers, which peers read through the kernel.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <gmock/gmock.h>

#include "collectives/shm/peer_memory.h"
#include "collectives/shm/shm_backend.h"
#include "tests/support/ranks.h"

namespace paddle_dp {
namespace {

// As a container's profile may, for the calling thread alone.
void forbid_reading_processes() {
  std::array<sock_filter, 4> rules{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{rules.size(), rules.data()};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}

bool reads_mark(const PeerMemory& owner, const uint64_t& mark) {
  uint64_t copy = 0;
  return owner.read(reinterpret_cast<std::byte*>(&copy), reinterpret_cast<const std::byte*>(&mark), sizeof copy);
}

TEST(PeerMemory, AReadFailsIfTheProcessIsAnotherOrTheAddressIsBad) {
  uint64_t mark = 5;
  const PeerMemory owner(mark);
  if (!reads_mark(owner, mark)) GTEST_SKIP() << "this kernel refuses process_vm_readv";
  std::byte copy{};
  EXPECT_FALSE(owner.read(&copy, nullptr, 1));
  mark = 6;
  EXPECT_FALSE(reads_mark(owner, mark));
}

TEST(Direct, ARefusalOnOneRankAtAnyCallMakesAllStage) {
  constexpr int64_t each = ShmTuning::direct_bytes / 8 + 1;
  for (const int refused_call : {0, 1, 2}) {
    test::run_ranks(3, [&](const Communicator& world) {
      const Tensor whole = Tensor::empty({3, each}, int32);
      for (int call = 0; call < 4; ++call) {
        if (call == refused_call && world.rank() == 2) forbid_reading_processes();
        whole.fill(call + world.rank());
        const bool gathers = call % 2 == 0;
        gathers ? all_gather(world, own_part(world, whole), whole) : broadcast(world, whole, 1);
        for (int row = 0; row < 3; ++row)
          EXPECT_EQ(std::ranges::count(whole.slice(0, row, 1).values<int32_t>(), call + (gathers ? row : 1)), each);
      }
    });
  }
}

}  // namespace
}  // namespace paddle_dp
