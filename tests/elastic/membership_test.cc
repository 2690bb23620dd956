// The membership protocol itself, with a made-up clock and network.
#include "launcher/elastic/membership.h"

#include <deque>
#include <random>

#include <gmock/gmock.h>

namespace paddle_dp::launcher {
namespace {

using testing::ElementsAre;

constexpr auto tick = std::chrono::milliseconds(100);
constexpr int timeout_ticks = 10;

wire::View view_of(std::initializer_list<HostId> ids) {
  wire::View view;
  for (const HostId id : ids) view.add_hosts()->set_id(id);
  return view;
}

TEST(Quorum, IsMoreThanHalfOfTheLivingOrHalfWithTheFirst) {
  const wire::View view = view_of({7, 1, 2, 3});
  EXPECT_TRUE(has_quorum(view, {1, 2, 3}, {}));
  EXPECT_TRUE(has_quorum(view, {7, 3}, {}));
  EXPECT_FALSE(has_quorum(view, {1, 2}, {}));
  EXPECT_FALSE(has_quorum(view, {7, 8, 9}, {}));
  EXPECT_TRUE(has_quorum(view, {2, 3}, {1}));
  EXPECT_TRUE(has_quorum(view, {1}, {7, 2}));
  EXPECT_FALSE(has_quorum(view, {3}, {7, 2}));
}

// Launchers with the ids 1, 2 and so on, which all can reach each other unless a link is cut. Messages take a while.
class Launchers : public testing::Test {
 protected:
  HostId add() {
    wire::Host host;
    host.set_id(all_.size() + 1);
    host.mutable_member()->add_ports(0);
    all_.emplace_back(host, Membership::Rules{3, 5, timeout_ticks * tick, tick}, now_);
    if (host.id() == 1) all_.back().own().set_master(0);
    living_.insert(host.id());
    return host.id();
  }

  void start(int hosts) {
    for (int i = 0; i < hosts; ++i) add();
    pass(2 * timeout_ticks);
    ASSERT_EQ(running(), living_);
  }

  void cut(const HostIds& side, const HostIds& other) {
    for (const HostId a : side) {
      for (const HostId b : other) cuts_.insert({{a, b}, {b, a}});
    }
  }

  void pass(int ticks) {
    for (int i = 0; i < ticks; ++i) {
      now_ += tick;
      for (const HostId id : living_) take_turn(all_[id - 1]);
      const HostIds hosts = running();
      if (hosts.empty()) continue;
      EXPECT_EQ(all_[*hosts.begin() - 1].view().number(), formed_.rbegin()->first);
    }
  }

  // The hosts of the view whose ranks can commit steps, if any.
  HostIds running() const {
    HostIds found;
    for (const HostId id : living_) {
      const wire::View& view = all_[id - 1].view();
      const HostIds hosts = ids_of(view);
      const auto is_in_it = [&](HostId host) {
        const wire::Presence& own = all_[host - 1].own();
        return living_.contains(host) && own.formed().number() == view.number() && own.attempts().empty();
      };
      if (hosts.empty() || !std::ranges::all_of(hosts, is_in_it)) continue;
      EXPECT_TRUE(found.empty() || found == hosts) << "two sides go on";
      found = hosts;
    }
    return found;
  }

  std::deque<Membership> all_;
  HostIds living_;
  std::set<std::pair<HostId, HostId>> cuts_;
  std::mt19937 random_;
  Clock::time_point now_ = Clock::time_point() + std::chrono::hours(1);

 private:
  void take_turn(Membership& launcher) {
    const HostId id = launcher.id();
    for (HostId other = 1; other <= all_.size(); ++other) {
      std::deque<wire::Presence>& inbox = in_flight_[{other, id}];
      if (cuts_.contains({id, other})) inbox.clear();
      for (size_t late = random_() % 2; inbox.size() > late; inbox.pop_front()) launcher.hear(inbox.front(), now_);
      if (!living_.contains(other) && inbox.empty() && !cuts_.contains({id, other})) launcher.note_gone(other, now_);
    }
    launcher.advance(now_);
    if (const std::optional<wire::View> next = launcher.candidate()) {
      const auto has_attempt = [&](const wire::Host& host) {
        const wire::Presence& other = *launcher.presence_of(host.id());
        return !other.attempts().empty() && other.formed().number() == launcher.view().number();
      };
      if (ids_of(*next) != ids_of(launcher.view()) || std::ranges::any_of(next->hosts(), has_attempt))
        launcher.propose(*next, now_);
    }
    const wire::View& view = launcher.view();
    EXPECT_EQ(formed_.emplace(view.number(), ids_of(view)).first->second, ids_of(view));
    for (const HostId other : living_) {
      if (other != id) in_flight_[{id, other}].push_back(launcher.message_for(other, now_));
    }
  }

  std::map<std::pair<HostId, HostId>, std::deque<wire::Presence>> in_flight_;
  std::map<int64_t, HostIds> formed_;
};

TEST_F(Launchers, GoOnAtOnceWithoutTheDeadHoweverMany) {
  start(5);
  living_ = {4};
  pass(timeout_ticks - 1);
  EXPECT_THAT(running(), ElementsAre(4));
}

TEST_F(Launchers, DoNotTakeADeathBehindACutForAVote) {
  start(3);
  cut({3}, {1, 2, 4});
  add();
  pass(3 * timeout_ticks);
  EXPECT_THAT(running(), ElementsAre(1, 2, 4));
  EXPECT_LT(all_[2].lease_end(now_), now_);
  living_ = {3, 4};
  cuts_.clear();
  cut({3}, {4});
  pass(3 * timeout_ticks);
  EXPECT_THAT(running(), ElementsAre(4));
  EXPECT_TRUE(all_[2].own().is_stranded());
}

TEST_F(Launchers, LeaveOutOneEndOfACutLink) {
  start(3);
  cut({1}, {3});
  pass(4 * timeout_ticks);
  EXPECT_THAT(running(), ElementsAre(1, 2));
  EXPECT_EQ(all_[2].expulsions(), 1);
}

TEST_F(Launchers, PassOverALeaderThatHearsTooFew) {
  start(5);
  cut({1}, {3, 4, 5});
  pass(5 * timeout_ticks);
  EXPECT_THAT(running(), testing::IsSupersetOf({3, 4, 5}));
}

TEST_F(Launchers, KeepEveryoneWhenTheWholeNetworkComesBackBitByBit) {
  start(5);
  cut(living_, living_);
  pass(3 * timeout_ticks);
  cuts_.clear();
  cut({4, 5}, living_);
  pass(timeout_ticks / 2);
  cuts_.clear();
  pass(2 * timeout_ticks);
  EXPECT_EQ(running(), living_);
  for (const Membership& launcher : all_) EXPECT_EQ(launcher.expulsions(), 0);
}

class AnyFaults : public Launchers, public testing::WithParamInterface<int> {};

TEST_P(AnyFaults, NeverLetTwoSidesGoOnAndMendWithTheNetwork) {
  random_.seed(GetParam());
  start(4);
  const auto any = [&] { return *std::next(living_.begin(), random_() % living_.size()); };
  const bool kills = GetParam() % 2 == 0;
  for (int fault = 0; fault < 12; ++fault) {
    const unsigned kind = random_() % 6;
    if (kind == 0 && living_.size() < 5) add();
    if (kind == 1 && kills && living_.size() > 2) living_.erase(any());
    if (kind == 2) cut({any()}, {any()});
    if (kind == 3) cut({any(), any()}, {any(), any()});
    if (kind == 4) cut({any()}, living_);
    if (kind == 5) cuts_.clear();
    pass(static_cast<int>(random_() % (2 * timeout_ticks)));
  }
  cuts_.clear();
  pass(3 * timeout_ticks);
  // Deaths behind a cut may leave too few for good.
  if (kills && running().empty()) return;
  EXPECT_EQ(running(), living_);
}

INSTANTIATE_TEST_SUITE_P(Seeds, AnyFaults, testing::Range(0, 40));

}  // namespace
}  // namespace paddle_dp::launcher
