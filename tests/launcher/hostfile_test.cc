#include "launcher/plan/hostfile.h"

#include <sstream>

#include <gmock/gmock.h>

#include "tests/support/errors.h"

namespace paddle_dp::launcher {
namespace {

std::vector<HostSlots> hosts_in(const std::string& text) {
  std::istringstream file(text);
  return read_hostfile(file, "hosts");
}

TEST(Hostfile, EverySpellingGivesTheSameHosts) {
  for (const char* text : {
           "n1 slots=2\nn2 slots=1\n",
           "n1:2\nn2:1",
           "n1 2\n\nn2\t1\n",
           "\xEF\xBB\xBF# the cluster\r\n  n1\tslots = 2 max_slots=8 # fast\r\n\r\nn2 Slots=1\r\n",
           "n1:2\rn2:1\r",
           "n1\nn2 slots=1\nn1\nlogin slots=0\n",
           "n[1-2] cpu=1\nn1\n",
       }) {
    EXPECT_EQ(hosts_in(text), (std::vector<HostSlots>{{"n1", 2}, {"n2", 1}})) << text;
  }
  EXPECT_EQ(hosts_in("me@10.0.0.1\n"), (std::vector<HostSlots>{{"me@10.0.0.1", std::nullopt}}));
}

TEST(Hostfile, MistakesNameTheLineAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"# none\n", "hosts: names no host"},
      {"a\nb slots=two\n", "hosts: line 2: the number of slots is 'two'"},
      {"a slots=-1\n", "line 1: the number of slots is '-1'"},
      {"a slots=\n", "'slots' has no number"},
      {"a b\n", "each host needs a line of its own"},
      {"a:2 slots=3\n", "given twice"},
      {"-oProxyCommand\n", "is no host name"},
      {"a;b\n", "is no host name"},
      {"a:2000000\n", "more than 1048576 slots"},
      {std::string("a\0", 2), "is not plain text"},
  };
  for (const auto& mistake : cases) {
    EXPECT_THAT(test::error_of([&] { hosts_in(mistake.first); }), testing::HasSubstr(mistake.second));
  }
}

}  // namespace
}  // namespace paddle_dp::launcher
