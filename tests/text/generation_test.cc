#include <gmock/gmock.h>
#include <paddle_dp/generation.h>

#include "tests/support/errors.h"
#include "tests/text/tiny_models.h"

namespace paddle_dp::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

constexpr std::array<int64_t, 1> first_token{0};

// Row `i` has the probabilities of the token after `i`.
NextLogits markov_chain(const std::vector<float>& probabilities, int64_t tokens) {
  return [table = log(Tensor::from(probabilities, {tokens, tokens}))](const Tensor& ids, KeyValueCache& /*unused*/) {
    return embedding(table, ids.transpose(0, 1)[-1]);
  };
}

TEST(Generation, BeamsFindWhatGreedMissesAndThePenaltyChoosesTheLength) {
  // Token 3 ends a text. "2 3" has probability 0.36, and "1 2 3" has 0.27.
  const NextLogits chain = markov_chain({0, 0.6, 0.4, 0, 0.2, 0.1, 0.5, 0.2, 0.1, 0, 0, 0.9, 1, 0, 0, 0}, 4);
  GenerationOptions options{.max_tokens = 3, .end_tokens = {3}, .length_penalty = 0};
  EXPECT_THAT(generate(chain, first_token, options), ElementsAre(1, 2, 3));
  options.beams = 2;
  EXPECT_THAT(generate(chain, first_token, options), ElementsAre(2, 3));
  options.length_penalty = 1;
  std::vector<int64_t> streamed;
  options.on_token = [&](int64_t token) { streamed.push_back(token); };
  EXPECT_THAT(generate(chain, first_token, options), ElementsAre(1, 2, 3));
  EXPECT_THAT(streamed, ElementsAre(1, 2, 3));
  options.temperature = 1;
  EXPECT_THAT(error_of([&] { generate(chain, first_token, options); }), testing::HasSubstr("a temperature of 0"));
}

TEST(Generation, DrawsFollowTheTemperatureAndTheLimits) {
  const auto shares = [](GenerationOptions options) {
    options.max_tokens = 1500;
    options.context = 1;
    std::vector<double> counts(3);
    for (const int64_t token :
         generate(markov_chain({0.1, 0.6, 0.3, 0.1, 0.6, 0.3, 0.1, 0.6, 0.3}, 3), first_token, options))
      counts[token] += 1.0 / 1500;
    return counts;
  };
  const auto near = [](const std::vector<double>& expected) { return testing::Pointwise(DoubleNear(0.035), expected); };
  EXPECT_THAT(shares({.temperature = 1}), near({0.1, 0.6, 0.3}));
  EXPECT_THAT(shares({.temperature = 0.5}), near({0.01 / 0.46, 0.36 / 0.46, 0.09 / 0.46}));
  EXPECT_THAT(shares({.temperature = 1, .top_k = 2}), near({0, 2.0 / 3, 1.0 / 3}));
  EXPECT_THAT(shares({.temperature = 1, .top_p = 0.7}), near({0, 2.0 / 3, 1.0 / 3}));
  EXPECT_THAT(shares({.repetition_penalty = 2, .temperature = 1}), near({0.01 / 0.46, 0.36 / 0.46, 0.09 / 0.46}));
  EXPECT_THAT(shares({.temperature = 1, .top_p = 0.5}), near({0, 1, 0}));
}

TEST(Generation, TheCacheChangesNoTokenAlsoPastTheContext) {
  for (const char* type : {"gpt2", "mistral"}) {
    const auto model = LanguageModel::load(tiny_language_model(type));
    const NextLogits without_cache = [&](const Tensor& ids, KeyValueCache& /*unused*/) {
      return squeeze(slice((*model)(ids), 1, -1, 1), 1);
    };
    for (const int64_t beams : {1, 3}) {
      const GenerationOptions options{.max_tokens = 9, .beams = beams, .context = 7};
      EXPECT_EQ(generate(*model, first_token, options), generate(without_cache, first_token, options)) << type << beams;
    }
  }
}

}  // namespace
}  // namespace paddle_dp::test
