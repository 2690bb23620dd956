# scripts/fuzz builds these with libFuzzer. Here they are only compiled, so that they keep up with the readers.
add_library(paddle_dp_fuzz_targets OBJECT)
paddle_dp_sources(paddle_dp_fuzz_targets *.cc)
target_link_libraries(paddle_dp_fuzz_targets PRIVATE PaddleDP::ctr_programs PaddleDP::text)
