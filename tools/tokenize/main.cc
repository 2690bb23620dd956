// Turns text into token ids with a model's tokenizer: a corpus into a file for `--tokens`, or line by line.
#include <iostream>
#include <sstream>

#include <fmt/format.h>
#include <paddle_dp/pretrained.h>
#include <paddle_dp/programs/command_line.h>
#include <paddle_dp/programs/datasets/text_decoder.h>
#include <paddle_dp/programs/outputs.h>

#include "models/text/job/corpus_tokens.h"
#include "models/text/job/in_parallel.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"

namespace paddle_dp::models {
namespace {

struct TokenizeFlags {
  std::string model, lines, output, encoding;
  std::vector<std::string> files;
  bool decodes = false;
  std::optional<int64_t> threads;
};

std::string text_of_ids(const Tokenizer& tokenizer, const std::string& line) {
  std::vector<int64_t> ids;
  std::istringstream numbers(line);
  for (int64_t id = 0; numbers >> id; ids.push_back(id))
    require(id >= 0 && id < tokenizer.size(), "has the id {}, outside the vocabulary of {}", id, tokenizer.size());
  require(numbers.eof(), "needs ids with spaces between them");
  return tokenizer.decode(ids);
}

void convert_lines(const Tokenizer& tokenizer, const TokenizeFlags& flags,
                   const std::function<void(std::string_view)>& write) {
  const TextInput input(flags.lines, flags.encoding);
  LineReader reader = input.lines();
  const size_t bytes_in_a_round = static_cast<size_t>(cpu_threads()) << 20U;
  for (std::optional<std::string_view> line = reader.next(); line;) {
    const int64_t first_number = reader.number();
    std::vector<std::string> lines;
    for (size_t bytes = 0; line && bytes < bytes_in_a_round; line = reader.next())
      bytes += lines.emplace_back(*line).size() + 1;
    const auto convert = [&](size_t i) {
      try {
        return flags.decodes ? text_of_ids(tokenizer, lines[i])
                             : fmt::to_string(fmt::join(tokenizer.encode(lines[i]).ids, " "));
      } catch (const InvalidArgument& error) {
        fail<FileError>("{}: line {}: {}", input.path(), first_number + i, error.what());
      }
    };
    write(fmt::format("{}\n", fmt::join(make_in_parallel(lines.size(), convert), "\n")));
  }
}

std::optional<int64_t> end_token_of(const std::string& folder, const Tokenizer& tokenizer) {
  const std::optional<Pretrained> model = Pretrained::with_weights(folder, {});
  const std::vector<int64_t> ids = model ? model->end_tokens() : std::vector<int64_t>{};
  return !ids.empty() && ids[0] >= 0 && ids[0] < tokenizer.size() ? std::optional(ids[0]) : std::nullopt;
}

void tokenize(const TokenizeFlags& flags) {
  require(!flags.model.empty(), "--model must name a model's folder, or its tokenizer.json");
  require(flags.lines.empty() != flags.files.empty(), "give either text files and --output, or --lines");
  require(flags.files.empty() || !flags.output.empty(), "--output must name the token file to write");
  require(!flags.decodes || !flags.lines.empty(), "--decode needs --lines");
  constexpr int64_t most_threads = 1024;
  if (flags.threads) set_cpu_threads(static_cast<int>(std::min(*flags.threads, most_threads)));
  const Tokenizer tokenizer = Tokenizer::load(flags.model);
  Outputs outputs;
  outputs.add_file("--output", flags.output);
  std::vector<std::filesystem::path> inputs(flags.files.begin(), flags.files.end());
  inputs.insert(inputs.end(),
                {flags.lines, flags.model, flags.model + "/tokenizer.json", flags.model + "/config.json"});
  outputs.spare("an input", inputs);
  require_same_kind_as_before("--output", flags.output, std::nullopt);

  require(!flags.lines.empty() || !std::filesystem::is_regular_file(flags.output) ||
              std::filesystem::is_empty(flags.output) || TokenFileHeader::starts(flags.output),
          "--output would replace {}, which is not a token file; name another file, or delete that one", flags.output);
  if (flags.output.empty()) {
    return convert_lines(tokenizer, flags, [](std::string_view text) {
      if (!write_all(STDOUT_FILENO, text)) fail_with_errno("standard output cannot be written");
    });
  }
  ReplacingFile file(flags.output);
  const auto write = std::bind_front(&ReplacingFile::write, &file);
  if (!flags.lines.empty()) {
    convert_lines(tokenizer, flags, write);
    return file.commit();
  }
  const auto open_text = [&](size_t i) {
    TextInput text(flags.files[i], flags.encoding);
    require<FileError>(!text.holds_json_lines(),
                       "{}: holds JSON lines. Give prompts and completions to train-gpt's --data, or write the texts "
                       "out with `jq -r .text`",
                       text.path());
    return text;
  };
  const int64_t count =
      write_token_file(tokenizer, flags.files.size(), open_text, end_token_of(flags.model, tokenizer), write);
  require<FileError>(count > 0, "{}: has no tokens", flags.files[0]);
  file.commit();
  std::cerr << fmt::format("wrote {} tokens to {}\n", count, flags.output);
}

}  // namespace
}  // namespace paddle_dp::models

int main(int argc, char** argv) try {
  paddle_dp::models::TokenizeFlags flags;
  paddle_dp::models::CommandLine command_line{
      "Turns text into token ids with a model's tokenizer.json.",
      "paddle-dp-tokenize --model distilgpt2 corpus.txt.zst --output corpus.ids"};
  command_line.add("files", flags.files, "Texts, plain or compressed. The model's end token goes between two");
  command_line.add("--model", flags.model, "A model's folder, or its tokenizer.json").by_default("none; it is needed");
  command_line.add("--output", flags.output, "Write the token file for --tokens here, or the lines of --lines");
  command_line.add("--lines", flags.lines, "Print the ids of each line of this file, with the special tokens");
  command_line.add("--decode", flags.decodes, "Read ids in those lines, and print their text");
  command_line.add("--encoding", flags.encoding, paddle_dp::models::encoding_help).by_default("UTF-8");
  command_line.add("--threads", flags.threads, "CPU threads").by_default("one for each core");
  if (command_line.parse(argc, argv)) paddle_dp::models::tokenize(flags);
} catch (const std::exception& error) {
  std::cerr << "paddle-dp-tokenize: " << error.what() << '\n';
  return 1;
}
