// Skip-gram with negative sampling. Both tables have sparse gradients, so a step costs only the rows that it touches.
#include <paddle_dp/nn.h>
#include <paddle_dp/onnx.h>
#include <paddle_dp/programs/datasets/skip_gram_pairs.h>
#include <paddle_dp/programs/datasets/text_decoder.h>
#include <paddle_dp/programs/datasets/word_vectors.h>
#include <paddle_dp/programs/fingerprint.h>
#include <paddle_dp/programs/job.h>

namespace dp = paddle_dp;
namespace nn = paddle_dp::nn;

namespace {

dp::models::Recipe recipe() { return {.optimizer = "adagrad", .learning_rate = 0.1, .batch = 2048, .steps = 16'000}; }

struct Options {
  std::string data, encoding, vectors;
  int64_t width = 128;
  int64_t min_count = 5;
  dp::models::SkipGramOptions pairs;
};

struct SkipGram : nn::Module {
  SkipGram(int64_t words, int64_t width, dp::Generator rng)
      : centre(add_module("centre", nn::Embedding{words, width, rng, {.deviation = 0}})),
        context(add_module("context", nn::Embedding{words, width, rng, {.deviation = 0}})) {
    const double bound = 0.5 / static_cast<double>(width);
    centre.weight.value().copy_from(rng.uniform({words, width}, -bound, bound));
  }

  // [pairs, 1 + negatives]: how well each context word goes with its centre word.
  dp::Variable operator()(const dp::Batch& batch) const {
    return dp::embedding_dot(context.weight, batch["contexts"], centre(batch["centres"]));
  }

  nn::Embedding centre, context;
};

// The first score of a pair should be high, and the noise words' low.
dp::Loss negative_sampling_loss(const dp::Variable& scores, const dp::Batch& batch) {
  const dp::Variable wide = dp::cast(scores, dp::float32);
  return {dp::sum(dp::softplus(wide)) - dp::sum(dp::slice(wide, 1, 0, 1)), batch.size()};
}

void show_neighbours(const dp::models::Job& job, const std::vector<std::string>& words, const dp::Tensor& vectors) {
  for (const int64_t word : {150, 300, 450, 600, 750}) {  // Common words, past the ones that mean little.
    const int64_t row = word % std::ssize(words);
    std::string line = "nearest to " + words[row] + ":";
    for (const int64_t other : dp::models::nearest_words(vectors, row, 6)) line += " " + words[other];
    job.say(line);
  }
}

// A row means the word at its place in the vocabulary, so stored weights fit only the vocabulary that they were made
// for.
dp::models::Job::Metadata describe(const dp::models::Job& job, const std::vector<std::string>& words) {
  const std::string vocabulary = dp::models::fingerprint_of_words(words);
  const auto& weights = job.initial_weights();
  if (weights && weights->metadata.contains("vocabulary") && weights->metadata.at("vocabulary") != vocabulary) {
    throw dp::InvalidArgument(
        job.start().source +
        ": has the vectors of another vocabulary than this --data and --min-count give, so its rows would "
        "stand for other words; give the text that it was trained on, or train a new model");
  }
  return {{"architecture", "word2vec"}, {"vocabulary", vocabulary}};
}

void train(dp::models::Job& job, Options options) {
  job.follow(recipe());
  if (options.data.empty()) options.data = dp::models::gcide_path;
  const bool is_first_rank = job.world().rank() == 0;
  job.spares("--data", {options.data});
  dp::models::Corpus corpus = dp::models::read_corpus(options.data, options.min_count, options.encoding);
  job.say(std::to_string(corpus.words.size()) + " words, " + std::to_string(corpus.tokens.size()) + " tokens");
  job.fix(dp::models::Job::training_data, dp::models::fingerprint_of(dp::Tensor::wrap<int32_t>(corpus.tokens)));
  job.fix("--window", std::to_string(options.pairs.window));
  job.fix("--negatives", std::to_string(options.pairs.negatives));
  job.fix("--subsampling", options.pairs.subsampling);

  dp::DataLoaderOptions batches = job.training_batches();
  options.pairs.shuffle = std::exchange(batches.shuffle, false);
  auto pairs = dp::models::SkipGramPairs::split(corpus, options.pairs, job.rng().fork(0));
  corpus.tokens = std::vector<int32_t>();
  const dp::DataLoader data{job.world(), std::move(pairs.training), batches};
  const dp::DataLoader held_out{job.world(), std::move(pairs.held_out), batches};

  const SkipGram net{std::ssize(corpus.words), options.width, job.rng()};
  job.prepare(net, describe(job, corpus.words));
  const dp::Task task{net, negative_sampling_loss};
  const dp::Trainer trainer = job.trainer(net, job.optimizer(net, data.steps_per_epoch()), task);
  trainer.fit(data, job.length());
  job.save(net, trainer.parallel(), task, data.epoch(0));
  if (is_first_rank && !options.vectors.empty())
    dp::models::write_word_vectors(options.vectors, corpus.words, net.centre.weight.value());
  job.finish(net, trainer.parallel(), trainer.evaluate(held_out.epoch(0)));
  job.export_model(net, [&](const std::filesystem::path& path) {
    std::string lines;
    for (const std::string& word : corpus.words) lines += word + '\n';
    dp::onnx::export_model(path, net.centre, {"input_ids", dp::Tensor::zeros({1}, dp::int64, job.world().device())},
                           {.outputs = {"vectors"}, .metadata = {{"words", lines}}});
  });
  if (is_first_rank) show_neighbours(job, corpus.words, net.centre.weight.value());
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  dp::models::CommandLine flags{"Learns word vectors from a text.",
                                "paddle-launch --nproc_per_node 2 train-word2vec --data books.txt --vectors books.vec"};
  flags.add_input("--data", options.data, "A text, plain or compressed").by_default(dp::models::gcide_path);
  flags.add("--encoding", options.encoding, dp::models::encoding_help).by_default("UTF-8");
  flags.add_output("--vectors", options.vectors, "Write the vectors to this file, in word2vec's text format");
  flags.add("--width", options.width, "Numbers in a vector");
  flags.add("--window", options.pairs.window, "The farthest neighbour");
  flags.add("--negatives", options.pairs.negatives, "Noise words for each pair");
  flags.add("--min-count", options.min_count, "Leave out rarer words");
  flags.add("--subsampling", options.pairs.subsampling, "Thin out words more frequent than this; 0 keeps all");
  recipe().show_in(flags);
  return dp::models::Job::run(flags, argc, argv, [&](dp::models::Job& job) { train(job, options); });
}
