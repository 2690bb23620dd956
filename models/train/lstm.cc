// Trains a recurrent language model.
#include <paddle_dp/onnx.h>
#include <paddle_dp/programs/text/next_token.h>
#include <paddle_dp/sequence.h>

namespace dp = paddle_dp;
namespace nn = paddle_dp::nn;

namespace {

dp::models::Recipe recipe() {
  return {.optimizer = "adam", .learning_rate = 2e-3, .batch = 16, .steps = 1000, .clip_norm = 1};
}

struct Options {
  dp::models::TextFlags text;
  std::string model = "lstm";
  int64_t context = 64;
  int64_t embedding = 64;
  int64_t width = 256;
  nn::RecurrentOptions recurrent;
};

nn::Sequential make_network(const Options& options, int64_t vocabulary, dp::Generator rng) {
  const auto recurrent = [&]() -> nn::Layer {
    if (options.model == "gru") return nn::Gru{options.embedding, options.width, rng, options.recurrent};
    return nn::Lstm{options.embedding, options.width, rng, options.recurrent};
  };
  return {{"tokens", nn::Embedding{vocabulary, options.embedding, rng, {.sparse = false}}},
          {options.model, recurrent()},
          nn::Dropout{options.recurrent.dropout, rng},
          {"head", nn::Linear{options.width, vocabulary, rng}}};
}

void train(dp::models::Job& job, const Options& options) {
  job.follow(recipe());
  const dp::models::TextData data{job, options.text};
  const int64_t vocabulary = data.vocabulary();
  const nn::Sequential net = make_network(options, vocabulary, job.rng());
  job.fix("--model", options.model);
  job.prepare(net, {{"architecture", options.model}});
  const dp::Task task{.forward = [&](const dp::Batch& batch) { return net(batch["tokens"]); },
                      .loss = [](const dp::Variable& logits,
                                 const dp::Batch& batch) { return nn::cross_entropy(logits, batch["labels"]); }};
  const dp::NextLogits next_logits = [&](const dp::Tensor& ids, dp::KeyValueCache& /*unused*/) {
    return dp::squeeze(dp::slice(net(ids.to(job.world().device())), 1, -1, 1), 1);
  };
  const auto export_to = [&](const std::filesystem::path& path) {
    const dp::Tensor ids = dp::Tensor::zeros({1, 1}, dp::int64, job.world().device());
    dp::onnx::export_model(path, net, {"input_ids", ids, {{0, "batch"}, {1, "length"}}}, {.outputs = {"logits"}});
  };
  train_on_text(job, data, options.text.sample,
                {net, task, next_logits, vocabulary, options.context, options.context, export_to});
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  dp::models::CommandLine flags{
      "Trains an LSTM or a GRU to predict a text's next byte, or a token file's next id.",
      "paddle-launch --nproc_per_node 2 train-lstm --data plays.txt --model gru --sample 300"};
  options.text.add_to(flags);
  flags.add("--model", options.model, "The recurrent cell", {"lstm", "gru"});
  flags.add("--context", options.context, "Tokens in a window");
  flags.add("--embedding", options.embedding, "Numbers for each token");
  flags.add("--width", options.width, "Numbers in the hidden state");
  flags.add("--depth", options.recurrent.layers, "Recurrent layers");
  flags.add("--dropout", options.recurrent.dropout, "After each recurrent layer");
  recipe().show_in(flags);
  return dp::models::Job::run(flags, argc, argv, [&](dp::models::Job& job) { train(job, options); });
}
