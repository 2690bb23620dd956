// Challenge and response, and the secret's file, without a cluster.
#include "collectives/rendezvous/proof.h"

#include <future>
#include <set>

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "collectives/hosts/admission.h"
#include "collectives/rendezvous/invitation.h"
#include "collectives/rendezvous/secret.h"
#include "tests/support/errors.h"
#include "tests/support/ranks.h"
#include "tests/support/scratch_dir.h"

namespace paddle_dp::rendezvous {
namespace {

using std::filesystem::perms;
using test::error_of;
using test::ScratchDir;
using testing::AllOf;
using testing::HasSubstr;

TEST(Proof, TheHashIsHmacSha256OfThePartsWithTheirLengths) {
  // printf 1:a2:bc | openssl dgst -sha256 -hmac key
  EXPECT_EQ(keyed_hash("key", {"a", "bc"}), "1285c12d1467a2dda4fe0f874da6e8e15938a9e56a374ff0ac2a1778900e98f6");
}

TEST(Proof, OnlyTheSecretOpensTheGateAndOnlyOnce) {
  Gate gate("sesame");
  EXPECT_FALSE(gate.admit(Conversation("barley", gate.challenge()).seal("hello")));
  EXPECT_FALSE(gate.admit(Conversation("", gate.challenge()).seal("hello")));
  const std::string sealed = Conversation("sesame", gate.challenge()).seal("hello");
  EXPECT_FALSE(Gate("sesame").admit(sealed)) << "a recording, played to a later job";
  EXPECT_EQ(gate.admit(sealed).value().message, "hello");
  EXPECT_FALSE(gate.admit(sealed)) << "a recording, played to the same job";
}

TEST(Proof, AMessageCountsOnlyAtItsPlaceAndInItsDirection) {
  Gate gate("sesame");
  Conversation caller("sesame", gate.challenge());
  Conversation listener = gate.admit(caller.seal("")).value().conversation;
  EXPECT_EQ(caller.unseal(listener.seal("welcome")), "welcome");
  const std::string first = caller.seal("first");
  const std::string second = caller.seal("second");
  EXPECT_FALSE(caller.unseal(first));
  EXPECT_FALSE(listener.unseal(second));
  EXPECT_EQ(listener.unseal(first), "first");
  EXPECT_FALSE(listener.unseal(first));
  EXPECT_EQ(listener.unseal(second), "second");
}

TEST(Proof, AChangedOrShortenedMessageIsRefused) {
  EXPECT_TRUE(rc::check([](const std::string& message) {
    Gate gate("sesame");
    std::string sealed = Conversation("sesame", gate.challenge()).seal(message);
    const size_t place = *rc::gen::resize(100, rc::gen::inRange<size_t>(0, sealed.size()));
    RC_ASSERT(!gate.admit(sealed.substr(0, place)));
    sealed[place] ^= 1;
    RC_ASSERT(!gate.admit(sealed));
  }));
}

TEST(Proof, AnInvitationArrivesThoughTheRelayNeverSeesItsToken) {
  const Invitation own{"[fd00::1]:7", random_token()};
  std::string relayed;
  const Invitation received =
      pass_invitation(own, [&](const std::string& question, const auto& answer) { return relayed = answer(question); });
  EXPECT_EQ(received.address, own.address);
  EXPECT_EQ(received.token, own.token);
  EXPECT_THAT(relayed, testing::Not(HasSubstr(own.token)));
}

TEST(Proof, RankZeroAdmitsItsHostsPastSilentAndWrongCallers) {
  const FileDescriptor listener(socket(AF_INET, SOCK_STREAM, 0));
  SocketAddress address = SocketAddress::of({loopback_address, 0});
  ASSERT_EQ(bind(listener.get(), address.get(), address.length), 0);
  ASSERT_EQ(listen(listener.get(), 8), 0);
  getsockname(listener.get(), address.get(), &address.length);
  const auto call = [&] {
    FileDescriptor caller(socket(AF_INET, SOCK_STREAM, 0));
    EXPECT_EQ(connect(caller.get(), address.get(), address.length), 0);
    return caller;
  };
  const auto deadline = Clock::now() + std::chrono::minutes(1);
  auto admitted = std::async(std::launch::async, [&] { return admit_hosts(listener, 2, "sesame", deadline); });
  const FileDescriptor silent = call();
  EXPECT_FALSE(introduce_host(call(), "barley", 1, deadline));
  EXPECT_FALSE(introduce_host(call(), "sesame", 2, deadline));
  EXPECT_TRUE(introduce_host(call(), "sesame", 1, deadline));
  EXPECT_TRUE(admitted.get().at(1));
}

// Gloo's connections, as they would be if the engine had given host 1's place to a process without the ticket.
class UsurpedLinks final : public Links {
 public:
  explicit UsurpedLinks(std::unique_ptr<Links> links) : links_(std::move(links)) {}
  std::string address_for(int host) const override { return links_->address_for(host); }
  void connect(const std::vector<std::string>& addresses) override { links_->connect(addresses); }
  void wake() override { links_->wake(); }

  // All that such a process can do is to send back what it has been sent.
  void exchange(std::span<const Transfer> sends, std::span<const Transfer> receives, LinkObserver& observer) override {
    links_->exchange(sends, receives, observer);
    std::copy_n(sends[0].data, sends[0].bytes, receives[0].data);
  }

 private:
  std::unique_ptr<Links> links_;
};

class UsurpedEngine final : public Engine {
 public:
  std::string name() const override { return gloo_->name(); }
  std::unique_ptr<Links> make_links(int host, int host_count) override {
    return std::make_unique<UsurpedLinks>(gloo_->make_links(host, host_count));
  }

 private:
  std::shared_ptr<Engine> gloo_ = open_gloo("127.0.0.1");
};

TEST(Proof, NoDataGoesOverALinkWhoseOtherEndLacksTheSecret) {
  const auto train = [](const Communicator&) { ADD_FAILURE() << "the group has formed"; };
  const auto job_of = [](int) { return JobContext{.engine = std::make_shared<UsurpedEngine>()}; };
  EXPECT_THAT(error_of([&] {
                test::run_ranks_on({0, 1}, train, job_of);
              }),
              HasSubstr("does not know the job's secret has taken its place"));
}

TEST(SecretFile, AllWhoComeAtOnceGetOnePrivateSecret) {
  const ScratchDir home;
  std::vector<std::future<std::string>> hosts(16);
  for (auto& host : hosts) host = std::async(std::launch::async, home_secret, Environment{{"HOME", home.path()}});
  std::set<std::string> secrets;
  for (auto& host : hosts) secrets.insert(host.get());
  EXPECT_THAT(secrets, testing::ElementsAre(testing::MatchesRegex("[0-9a-f]{64}")));
  const std::filesystem::path folder = home / ".paddle-dp";
  EXPECT_EQ(status(folder).permissions(), perms::owner_all);
  EXPECT_EQ(status(folder / "secret").permissions(), perms::owner_read | perms::owner_write);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
  EXPECT_FALSE(secrets.contains(home_secret({{"HOME", ScratchDir().path()}})));
}

TEST(SecretFile, OneThatIsOpenEmptyOrImpossibleIsRefusedWithAdvice) {
  const ScratchDir home;
  const auto refusal = [](const std::string& folder) { return error_of([&] { home_secret({{"HOME", folder}}); }); };
  const auto advice = HasSubstr("PADDLE_DP_JOB_TOKEN");
  EXPECT_THAT(refusal(home / "missing"), AllOf(HasSubstr("cannot be created"), advice));
  home_secret({{"HOME", home.path()}});
  const std::string file = home.write(".paddle-dp/secret", "\n");
  EXPECT_THAT(refusal(home.path()), AllOf(HasSubstr("holds no secret"), advice));
  std::filesystem::permissions(file, perms::group_read, std::filesystem::perm_options::add);
  EXPECT_THAT(refusal(home.path()), AllOf(HasSubstr("open to other users"), advice));
}

TEST(SecretFile, AnEditorsAdditionsAreNoPartOfIt) {
  const ScratchDir folder;
  for (const char* saved : {"sesame", "sesame\r\n", "\n sesame\t\n\n", "\xEF\xBB\xBFsesame\r\n"}) {
    EXPECT_EQ(read_secret_file(folder.write("secret", saved)), "sesame");
  }
  EXPECT_EQ(given_secret({{"PADDLE_DP_JOB_TOKEN", "sesame\n"}}), "sesame");
  EXPECT_THAT(error_of([] { read_secret_file("/dev/zero"); }), HasSubstr("at most 4096 bytes"));
}

}  // namespace
}  // namespace paddle_dp::rendezvous
