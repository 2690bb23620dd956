#include <cmath>
#include <numeric>

#include <paddle_dp/generation.h>

#include "runtime/base/check.h"
#include "runtime/core/format.h"

namespace paddle_dp {
namespace {

using TokenList = std::vector<int64_t>;

// Sequences of one length that grow from a prompt, and the model's cache for them.
class Continuations {
 public:
  Continuations(const NextLogits& next_logits, std::span<const int64_t> prompt, std::optional<int64_t> context)
      : next_logits_(next_logits),
        prompt_length_(std::ssize(prompt)),
        context_(context.value_or(INT64_MAX)),
        sequences_{TokenList(prompt.begin(), prompt.end())} {}

  // float32[sequences, vocabulary], on the CPU.
  Tensor next_logits() {
    const int64_t length = std::ssize(sequences_[0]);
    if (length > context_) cache_ = {};  // The window has moved, and with it every position.
    const int64_t unseen = std::min(length, context_) - cache_.length();
    TokenList ids;
    for (const TokenList& sequence : sequences_) ids.insert(ids.end(), sequence.end() - unseen, sequence.end());
    const Tensor given = next_logits_(Tensor::from(ids, {std::ssize(sequences_), unseen}), cache_).value();
    require(given.rank() == 2 && given.size(0) == std::ssize(sequences_) && given.size(1) > 0,
            "generate: needs logits of the shape [{}, vocabulary], not {}", sequences_.size(), given);
    Tensor logits = given.to(float32).to(cpu).contiguous();
    require<Diverged>(std::ranges::all_of(logits.values<float>(), [](float logit) { return logit < INFINITY; }),
                      "generate: the model's logits are not finite");
    return logits;
  }

  // Sequence `i` becomes the one that was `parents[i]`, followed by `tokens[i]`.
  void extend(const TokenList& parents, const TokenList& tokens) {
    if (sequences_.size() > 1 || parents.size() > 1) {
      cache_.select(Tensor::from(parents));
      std::vector<TokenList> chosen;
      for (const int64_t parent : parents) chosen.push_back(sequences_[parent]);
      sequences_ = std::move(chosen);
    }
    for (size_t i = 0; i < tokens.size(); ++i) sequences_[i].push_back(tokens[i]);
  }

  // A copy of logits or log-probabilities, with those of each sequence's own tokens lowered.
  Tensor with_penalty(const Tensor& scores, double penalty) const {
    if (penalty == 1) return scores;
    Tensor result = scores.clone();
    for (int64_t i = 0; i < std::ssize(sequences_); ++i) {
      const std::span<const float> before = scores[i].values<float>();
      const std::span<float> after = result[i].values<float>();
      for (const int64_t token : sequences_[i]) {
        if (token < scores.size(1))
          after[token] = static_cast<float>(before[token] * (before[token] < 0 ? penalty : 1 / penalty));
      }
    }
    return result;
  }

  TokenList generated(int64_t i) const { return {sequences_[i].begin() + prompt_length_, sequences_[i].end()}; }

 private:
  const NextLogits& next_logits_;
  int64_t prompt_length_, context_;
  std::vector<TokenList> sequences_;
  KeyValueCache cache_;
};

// The places of the `count` largest scores, the largest first.
TokenList places_of_largest(std::span<const float> scores, int64_t count) {
  TokenList places(scores.size());
  std::iota(places.begin(), places.end(), 0);
  count = std::min(count, std::ssize(places));
  std::ranges::partial_sort(places, places.begin() + count, {}, [&](int64_t i) { return std::pair(-scores[i], i); });
  places.resize(count);
  return places;
}

TokenList tokens_to_draw_from(std::span<const float> logits, const GenerationOptions& options) {
  if (options.top_k == 0 && options.top_p == 1) return arange(std::ssize(logits)).to_vector<int64_t>();
  TokenList tokens = places_of_largest(logits, options.top_k > 0 ? options.top_k : INT64_MAX);
  std::vector<double> running_sums;
  double total = 0;
  for (const int64_t token : tokens)
    running_sums.push_back(total += std::exp((logits[token] - logits[tokens[0]]) / options.temperature));
  tokens.resize(std::ranges::lower_bound(running_sums, options.top_p * total) - running_sums.begin() + 1);
  return tokens;
}

// The largest of the logits plus Gumbel noise is a draw from their softmax.
int64_t choose_token(std::span<const float> logits, const GenerationOptions& options, Generator& rng) {
  if (options.temperature == 0) return std::ranges::max_element(logits) - logits.begin();
  std::pair<double, int64_t> best{-INFINITY, 0};
  for (const int64_t token : tokens_to_draw_from(logits, options))
    best = std::max(best, {logits[token] - options.temperature * std::log(-std::log(rng.uniform())), token});
  return best.second;
}

bool ends_text(int64_t token, const GenerationOptions& options) {
  return std::ranges::find(options.end_tokens, token) != options.end_tokens.end();
}

TokenList generate_one_by_one(Continuations& text, const GenerationOptions& options) {
  Generator rng = options.rng;
  for (int64_t i = 0; i < options.max_tokens; ++i) {
    const Tensor logits = text.with_penalty(text.next_logits(), options.repetition_penalty);
    const int64_t token = choose_token(logits.values<float>(), options, rng);
    text.extend({0}, {token});
    if (options.on_token) options.on_token(token);
    if (ends_text(token, options)) break;
  }
  return text.generated(0);
}

// As in transformers without `early_stopping`. Each step ranks all continuations of the running beams. One that ends
// is kept as finished if it is among the first `beams`, and the best that do not end run on. The search stops once
// `beams` have finished and the best running one, at its present length, would beat none of them.
TokenList search_beams(Continuations& beams, const GenerationOptions& options) {
  std::multimap<double, TokenList, std::greater<>> finished;
  std::vector<float> running{0};
  const int64_t candidates = options.beams * (1 + std::max<int64_t>(std::ssize(options.end_tokens), 1));
  for (int64_t length = 1; length <= options.max_tokens; ++length) {
    const Tensor gains = beams.with_penalty(log_softmax(beams.next_logits()).value(), options.repetition_penalty);
    const Tensor totals = gains + Tensor::from(running, {std::ssize(running), 1});
    const std::span<const float> scores = totals.values<float>();
    const double penalty = std::pow(length, options.length_penalty);
    TokenList parents, tokens;
    running.clear();
    int64_t better_ones = 0;
    for (const int64_t place : places_of_largest(scores, candidates)) {
      const int64_t parent = place / totals.size(1), token = place % totals.size(1);
      const bool ends = length == options.max_tokens || ends_text(token, options);
      if (ends && better_ones < options.beams)
        finished.emplace(scores[place] / penalty, beams.generated(parent))->second.push_back(token);
      if (!ends && std::ssize(running) < options.beams) {
        parents.push_back(parent);
        tokens.push_back(token);
        running.push_back(scores[place]);
      }
      ++better_ones;
    }
    while (std::ssize(finished) > options.beams) finished.erase(std::prev(finished.end()));
    if (running.empty() || (std::ssize(finished) == options.beams && running[0] / penalty <= finished.rbegin()->first))
      break;
    beams.extend(parents, tokens);
  }
  TokenList best = finished.empty() ? TokenList{} : finished.begin()->second;
  if (options.on_token) std::ranges::for_each(best, options.on_token);
  return best;
}

}  // namespace

std::vector<int64_t> generate(const NextLogits& next_logits, std::span<const int64_t> prompt,
                              const GenerationOptions& options) {
  require(!prompt.empty(), "generate: the prompt has no tokens");
  require(options.repetition_penalty > 0, "generate: the repetition penalty must be positive, not {}",
          options.repetition_penalty);
  require(options.temperature >= 0 && options.top_k >= 0 && options.top_p > 0 && options.top_p <= 1,
          "generate: needs a temperature and a top_k of at least 0, and a top_p above 0 and up to 1, not {}, {} and {}",
          options.temperature, options.top_k, options.top_p);
  require(options.beams >= 1 && options.beams <= GenerationOptions::most_beams && options.context.value_or(1) >= 1,
          "generate: needs from 1 to {} beams and a context of at least 1, not {} and {}",
          GenerationOptions::most_beams, options.beams, options.context.value_or(1));
  require(options.beams == 1 || options.temperature == 0, "generate: beam search needs a temperature of 0, not {}",
          options.temperature);
  const NoGrad unrecorded;
  Continuations continuations(next_logits, prompt, options.context);
  return options.beams == 1 ? generate_one_by_one(continuations, options) : search_beams(continuations, options);
}

std::vector<int64_t> generate(const LanguageModel& model, std::span<const int64_t> prompt, GenerationOptions options) {
  const nn::EvaluationMode mode(model);
  if (!options.context) options.context = model.positions();
  return generate(next_logits_of(model), prompt, options);
}

NextLogits next_logits_of(const LanguageModel& model) {
  return [&model, device = model.parameters().at(0).device()](const Tensor& ids, KeyValueCache& cache) {
    return model.logits(squeeze(slice(model.hidden_states(ids.to(device), &cache), 1, -1, 1), 1));
  };
}

}  // namespace paddle_dp
