// paddle-launch where something else has numbered the processes, or has a say in how they run.

#include <fmt/core.h>

#include "collectives/rendezvous/network.h"
#include "tests/launcher/launch.h"

namespace paddle_dp::test {
namespace {

TEST(NumberedLaunchers, FormOneJob) {
  const ScratchDir folder;
  for (const auto& [index, count] : {std::pair{"RANK", "WORLD_SIZE"}, {"PMI_RANK", "PMI_SIZE"}}) {
    const std::string port = std::to_string(rendezvous::port_for(folder / index));
    const auto as = [&](const char* number, const char* index_name, const char* count_name) {
      return RunOptions{{{index_name, number}, {count_name, "2"}, {"MASTER_ADDR", "127.0.0.1"}, {"MASTER_PORT", port}},
                        folder.path()};
    };
    const Words launch = launch_command("--devices cpu", joining_rank());
    Process second(launch, as("1", index, count));
    EXPECT_THAT(run(launch, as("0", index, count)), Ended(0, HasSubstr("rank 0 of 2, local 0 of 2")));
    EXPECT_THAT(second.wait(), Ended(0, HasSubstr("rank 1 of 2, local 1 of 2")));
  }
}

TEST(Mpirun, OfEitherGenerationIsToldNotToBind) {
  const ScratchDir folder;
  const std::string mpirun = folder.write("mpirun", "#!/bin/sh\nenv | grep binding_policy\n");
  std::filesystem::permissions(mpirun, std::filesystem::perms::owner_all);
  folder.write("hosts", "localhost slots=2\n");
  EXPECT_THAT(run(launch_command("--hostfile hosts", {"true"}),
                  {{{"PATH", fmt::format("{}:{}", folder.path().string(), std::getenv("PATH"))}}, folder.path()})
                  .output,
              AllOf(HasSubstr("OMPI_MCA_hwloc_base_binding_policy=none"),
                    HasSubstr("PRTE_MCA_hwloc_default_binding_policy=none")));
}

TEST(PythonScript, ThatIsMissingGivesTheStatusOfAMissingProgram) {
  const ScratchDir folder;
  EXPECT_THAT(run(launch_command("", {"train.py"}), {.directory = folder.path()}),
              Ended(127, HasSubstr("train.py: no such program")));
}

}  // namespace
}  // namespace paddle_dp::test
