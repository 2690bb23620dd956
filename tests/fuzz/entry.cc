// libFuzzer's entry. The program's name chooses the target.
#include <cerrno>
#include <cstdint>

#include <paddle_dp/error.h>

#include "tests/fuzz/fuzz.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  static const paddle_dp::test::FuzzTarget target = [] {
    auto targets = paddle_dp::test::click_log_targets();
    targets.merge(paddle_dp::test::file_targets());
    targets["tokenizer"] = paddle_dp::test::fuzz_tokenizer;
    return targets.at(program_invocation_short_name);
  }();
  try {
    target(std::string(bytes, bytes + size));
  } catch (const paddle_dp::Error&) {
  }
  return 0;
}
