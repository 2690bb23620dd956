#include "models/text/job/completions.h"

#include <paddle_dp/language_model.h>

#include "models/text/job/in_parallel.h"
#include "models/text/job/text_table.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

// SentencePiece's tokenizers put a space before a text, so a completion is not encoded by itself. If a token would span
// the joint with its prompt, it is encoded as at the start of a line.
std::vector<int64_t> tokens_after(const Tokenizer& tokenizer, const std::string& prompt,
                                  const std::string& completion) {
  const auto encode = [&](const std::string& text) { return tokenizer.encode(text, {.special_tokens = false}).ids; };
  for (const std::string& before : {prompt, std::string("\n")}) {
    const std::vector<int64_t> start = encode(before), whole = encode(before + completion);
    if (const auto [in_start, rest] = std::ranges::mismatch(start, whole); in_start == start.end())
      return {rest, whole.end()};
  }
  return encode(completion);
}

}  // namespace

Completions::Completions(const TextInput& input, const Tokenizer& tokenizer, std::optional<int64_t> end_token) {
  const TextTable table = TextTable::of_json_lines(input);
  const std::optional<size_t> prompt = table.find("prompt"), completion = table.find("completion");
  require<FileError>(prompt && completion,
                     "{}: line {}: needs the keys 'prompt' and 'completion', but has {}; rename them. Write documents "
                     "out as plain text, as with `jq -r .text`, and a chat as its prompt and its last answer",
                     table.path, table.rows[0].line, table.listed_columns());
  pairs_ = make_in_parallel(table.rows.size(), [&](size_t i) {
    const TextTable::Row& row = table.rows[i];
    std::vector<int64_t> asked = tokenizer.encode(table.cell(row, *prompt)).ids;
    std::vector<int64_t> answer = tokens_after(tokenizer, table.cell(row, *prompt), table.cell(row, *completion));
    if (end_token && asked.empty()) asked = {*end_token};
    // Chat templates put a line end after the end token.
    const auto last_two = std::span(answer).last(std::min<size_t>(answer.size(), 2));
    if (end_token && std::ranges::count(last_two, *end_token) == 0) answer.push_back(*end_token);
    require<FileError>(!asked.empty() && !answer.empty(), "{}: line {}: has an empty prompt or completion", table.path,
                       row.line);
    return Pair{{asked.begin(), asked.end()}, {answer.begin(), answer.end()}};
  });
}

std::vector<TokenSample> Completions::samples(int64_t context) const {
  std::vector<TokenSample> all;
  for (const auto& [prompt, completion] : pairs_) {
    const int64_t room = context + 1;  // The last token is only a label.
    const int64_t of_prompt = std::min(std::ssize(prompt), std::max(room - std::ssize(completion), room / 2));
    const int64_t of_completion = std::min(std::ssize(completion), room - of_prompt);
    TokenSample& sample = all.emplace_back();
    sample.tokens.assign(prompt.end() - of_prompt, prompt.end());
    sample.tokens.insert(sample.tokens.end(), completion.begin(), completion.begin() + of_completion - 1);
    sample.marks.assign(of_prompt - 1, ignored_label);
    sample.marks.insert(sample.marks.end(), completion.begin(), completion.begin() + of_completion);
    sample.was_cut = std::ssize(prompt) + std::ssize(completion) > room;
  }
  return all;
}

}  // namespace paddle_dp::models
