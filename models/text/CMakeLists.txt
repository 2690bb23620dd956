pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8>=10.40)
pkg_check_modules(icu REQUIRED IMPORTED_TARGET icu-uc)

# The tokenizer, the published models and generation. It needs no communicator.
paddle_dp_library(text *.cc tokenizer/*.cc networks/*.cc)
paddle_dp_public_headers(text)
target_link_libraries(paddle_dp_text
  PUBLIC PaddleDP::imperative
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::pcre2 PkgConfig::icu absl::flat_hash_map absl::strings)

paddle_dp_library(text_programs job/*.cc)
target_link_libraries(paddle_dp_text_programs
  PUBLIC PaddleDP::programs PaddleDP::text PRIVATE nlohmann_json::nlohmann_json absl::strings PkgConfig::icu Threads::Threads)
paddle_dp_train_program(gpt text_programs)
paddle_dp_train_program(lstm text_programs)

if(CSV_LIBRARY)
  paddle_dp_sources(paddle_dp_text_programs encoder_job/*.cc)
  paddle_dp_train_program(bert text_programs)
else()
  paddle_dp_left_out("train-bert, as libcsv was not found")
endif()
