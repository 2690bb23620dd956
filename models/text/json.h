#pragma once

#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "runtime/base/check.h"

// Reading the JSON files of a model's folder.
namespace paddle_dp {

using Json = nlohmann::json;

/// The rest of a message that starts with a model's path.
inline constexpr std::string_view lacks_tokenizer =
    "has no tokenizer.json. Download that file with the model, or make it from vocab.txt, vocab.json or a "
    "SentencePiece model with AutoTokenizer.from_pretrained(FOLDER).save_pretrained(FOLDER) in Python";

/// Also refuses deep nesting, as copying and printing a value recurse.
Json parse_json_object(std::string_view text);

/// The value of `key`, or null if there is none.
const Json& member(const Json& object, const char* key);

/// Throws for anything else, as converting a large fraction is undefined.
int64_t whole_number(const Json& value);

/// The value of `key`, or `otherwise` if it is missing or null.
template <class T>
T value_or(const Json& object, const char* key, T otherwise) {
  const Json& value = member(object, key);
  if (value.is_null()) return otherwise;
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    return static_cast<T>(whole_number(value));
  } else {
    return value.get<T>();
  }
}

/// Short enough for a message.
std::string shown_json(const Json& value);

/// Returns `read()`. What it throws becomes a `FileError` that starts with `name`.
template <class Read>
auto reading_file(const std::string& name, const Read& read) try {
  return read();
} catch (const Json::exception& error) {
  fail<FileError>("{}: is damaged: {:.300}", name, error.what());
} catch (const InvalidArgument& error) {
  fail<FileError>("{}: {}", name, error.what());
}

}  // namespace paddle_dp
