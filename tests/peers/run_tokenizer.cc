// For check_tokenizer.py. Usage: run_tokenizer TOKENIZER < CASES
// A case is a line of JSON with "ids", or with "text" and perhaps "pair" and "max_tokens". Its answer is another.
#include <chrono>
#include <iostream>

#include <nlohmann/json.hpp>
#include <paddle_dp/tokenizer.h>

int main(int /*argc*/, char** argv) {
  const auto tokenizer = paddle_dp::Tokenizer::load(argv[1]);
  for (std::string line; std::getline(std::cin, line);) {
    const nlohmann::json asked = nlohmann::json::parse(line);
    paddle_dp::EncodeOptions options;
    if (asked.contains("max_tokens")) options.max_tokens = asked["max_tokens"].get<int64_t>();
    const std::string text = asked.value("text", "");
    const auto start = std::chrono::steady_clock::now();
    paddle_dp::EncodedText encoded = asked.contains("pair")
                                         ? tokenizer.encode_pair(text, asked.value("pair", ""), options)
                                         : tokenizer.encode(text, options);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    if (asked.contains("ids")) asked["ids"].get_to(encoded.ids);
    std::cout << nlohmann::json{{"ids", encoded.ids},
                                {"types", encoded.types},
                                {"text", tokenizer.decode(encoded.ids)},
                                {"with_special", tokenizer.decode(encoded.ids, {.special_tokens = true})},
                                {"seconds", time.count()}}
              << '\n';
  }
}
