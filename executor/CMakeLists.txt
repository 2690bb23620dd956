paddle_dp_protobuf(paddle_dp_manifest checkpoint/manifest.proto)
paddle_dp_protobuf(paddle_dp_events watchers/events.proto)

paddle_dp_library(executor checkpoint/*.cc data/*.cc metrics/*.cc parallel/*.cc shards/*.cc snapshot/*.cc
  state/*.cc step/*.cc sync/*.cc table/*.cc trainer/*.cc watchers/*.cc)
paddle_dp_public_headers(executor)
target_compile_options(paddle_dp_executor PRIVATE -fopenmp-simd)
target_link_libraries(paddle_dp_executor
  PUBLIC PaddleDP::imperative PaddleDP::collectives
  PRIVATE paddle_dp_manifest paddle_dp_events absl::flat_hash_map absl::flat_hash_set
    nlohmann_json::nlohmann_json PkgConfig::xxhash Threads::Threads)
