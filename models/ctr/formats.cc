#include "models/ctr/formats.h"

#include <paddle_dp/programs/ctr/values.h>

namespace paddle_dp::models {

LogFormat guess_format(const TextSource& source) {
  LineReader lines(LineReader(source).head());
  int64_t filled = 0, of_pairs = 0, of_slots = 0;
  while (const std::optional<std::string_view> line = lines.next()) {
    std::string_view rest = *line;
    const std::string_view first = take_word(rest);
    if (first.empty()) continue;
    ++filled;
    if (line->find_first_of(",;") != std::string::npos) continue;
    const std::string_view second = take_word(rest);
    of_pairs += first.find(':') != std::string::npos && second.find(':') != std::string::npos;
    of_slots += parse_whole(first) && !second.empty() && trimmed(*line).find('\t') == std::string::npos;
  }
  if (2 * of_pairs > filled) return LogFormat::pairs;
  return 2 * of_slots > filled ? LogFormat::slots : LogFormat::csv;
}

}  // namespace paddle_dp::models
