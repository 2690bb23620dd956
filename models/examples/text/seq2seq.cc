// An encoder-decoder Transformer that learns to sort digits, and answers by beam search. Usage: example-seq2seq [STEPS]
#include <iostream>

#include <paddle_dp/generation.h>
#include <paddle_dp/sequence.h>
#include <paddle_dp/trainer.h>

namespace dp = paddle_dp;
namespace nn = paddle_dp::nn;

namespace {

// The tokens are the ten digits, and one that starts and ends an answer.
constexpr int64_t boundary = 10, vocabulary = 11, most_digits = 6, width = 48, heads = 4;

std::vector<int64_t> random_digits(dp::Generator rng) {
  std::vector<int64_t> digits(2 + rng.below(most_digits - 1));
  for (int64_t& digit : digits) digit = rng.below(10);
  return digits;
}

std::vector<int64_t> answer_to(std::vector<int64_t> digits) {
  std::ranges::sort(digits);
  digits.push_back(boundary);
  return digits;
}

// Rows are padded. "seen" hides the source's padding from attention, and the loss ignores that of the labels.
struct Sorting : dp::Dataset {
  int64_t size() const override { return 1 << 16; }
  dp::NamedTensors load(const dp::LoadRequest& request) const override {
    const int64_t count = std::ssize(request.ids);
    const auto rows = [&](int64_t length, int64_t value) {
      return dp::Tensor::full({count, length}, value, dp::int64);
    };
    dp::NamedTensors fields{{"source", rows(most_digits, 0)},
                            {"seen", rows(most_digits, 0)},
                            {"target", rows(most_digits + 1, boundary)},
                            {"labels", rows(most_digits + 1, dp::ignored_label)}};
    for (int64_t i = 0; i < count; ++i) {
      const std::vector<int64_t> digits = random_digits(request.rng.fork(request.ids[i])), answer = answer_to(digits);
      std::ranges::copy(digits, fields["source"][i].data<int64_t>());
      std::fill_n(fields["seen"][i].data<int64_t>(), digits.size(), 1);
      std::ranges::copy(answer, fields["labels"][i].data<int64_t>());
      std::copy(answer.begin(), answer.end() - 1, fields["target"][i].data<int64_t>() + 1);
    }
    return fields;
  }
};

struct Transformer : nn::Module {
  explicit Transformer(dp::Generator rng)
      : tokens{add_module("tokens", nn::Embedding{vocabulary, width, rng, {.sparse = false}})},
        positions{add_module("positions", nn::Embedding{most_digits + 1, width, rng, {.sparse = false}})},
        encoder{add_module("encoder", nn::TransformerBlock{width, heads, rng})},
        lower{add_module("lower", nn::TransformerBlock{width, heads, rng})},
        cross{add_module("cross", nn::MultiHeadAttention{width, heads, rng})},
        upper{add_module("upper", nn::TransformerBlock{width, heads, rng})},
        head{add_module("head", nn::Linear{width, vocabulary, rng})} {}

  dp::Variable embed(const dp::Tensor& ids, int64_t first) const {
    return tokens(ids) + positions(dp::arange(ids.size(1)) + first);
  }
  dp::Variable encode(const dp::Tensor& source, const dp::Tensor& mask = {}) const {
    return encoder(embed(source, 0), {.mask = mask});
  }

  // The logits of the token after each of `target`, which follows the tokens in the cache.
  dp::Variable decode(const dp::Tensor& target, dp::KeyValueCache& cache, const dp::Variable& memory,
                      const dp::Tensor& mask = {}) const {
    dp::Variable x = embed(target, cache.length());
    x = lower(x, {.causal = true, .past = &cache[0]});
    x += cross(x, memory, {.mask = mask});
    return head(upper(x, {.causal = true, .past = &cache[1]}));
  }

  nn::Embedding tokens, positions;
  nn::TransformerBlock encoder, lower;
  nn::MultiHeadAttention cross;
  nn::TransformerBlock upper;
  nn::Linear head;
};

std::vector<int64_t> search_answer(const Transformer& net, const std::vector<int64_t>& digits) {
  const dp::Variable memory = net.encode(dp::Tensor::from(digits, {1, std::ssize(digits)}));
  const dp::NextLogits next_logits = [&](const dp::Tensor& ids, dp::KeyValueCache& cache) {
    const dp::Variable logits = net.decode(ids, cache, dp::repeat(memory, {ids.size(0), 1, 1}));
    return dp::squeeze(dp::slice(logits, 1, -1, 1), 1);
  };
  return dp::generate(next_logits, std::array{boundary},
                      {.max_tokens = most_digits + 1, .end_tokens = {boundary}, .beams = 4});
}

}  // namespace

int main(int argc, char** argv) try {
  const int64_t steps = argc > 1 ? std::stoi(argv[1]) : 600;
  const auto world = dp::Communicator::from_environment({.device = dp::choose_device()});
  const Transformer net{dp::Generator{1}};
  net.to(world.device());
  const dp::Task task{.forward =
                          [&](const dp::Batch& part) {
                            const dp::Tensor mask = part["seen"].reshape({part.size(), 1, 1, most_digits});
                            dp::KeyValueCache empty;
                            return net.decode(part["target"], empty, net.encode(part["source"], mask), mask);
                          },
                      .loss =
                          [](const dp::Variable& logits, const dp::Batch& part) {
                            return nn::cross_entropy(logits, part["labels"], {.ignored_label = dp::ignored_label});
                          }};
  const dp::AdamW optimizer{net.parameters(), {.learning_rate = 4e-3}};
  optimizer.set_schedule(dp::linear_schedule(steps, steps / 10, 0));
  dp::Trainer{world, net, optimizer, task}.fit(dp::DataLoader{world, Sorting{}, {.global_batch = 64}},
                                               {.epochs = {}, .steps = steps});

  if (world.rank() != 0) return 0;
  const dp::NoGrad unrecorded;
  int right = 0;
  for (int i = 0; i < 100; ++i) {
    const std::vector<int64_t> digits = random_digits(dp::Generator{2}.fork(i));
    right += search_answer(net, digits) == answer_to(digits) ? 1 : 0;
  }
  std::cout << "sorted " << right << " of 100 lists\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
