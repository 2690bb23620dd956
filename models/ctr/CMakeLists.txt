find_library(CSV_LIBRARY csv)
if(NOT CSV_LIBRARY)
  paddle_dp_left_out("train-ctr and the serving library, as libcsv was not found")
  return()
endif()

paddle_dp_protobuf(paddle_dp_data_feed data_feed.proto)

# What a trained model needs: the formats of a sample, the networks, and ClickModel.
paddle_dp_library(serving *.cc)
paddle_dp_public_headers(serving)
target_link_libraries(paddle_dp_serving
  PUBLIC PaddleDP::executor
  PRIVATE paddle_dp_data_feed ${CSV_LIBRARY} nlohmann_json::nlohmann_json PkgConfig::xxhash)

# What only train-ctr needs.
add_library(paddle_dp_ctr STATIC)
paddle_dp_sources(paddle_dp_ctr job/*.cc)
target_link_libraries(paddle_dp_ctr PUBLIC paddle_dp_models PaddleDP::serving PRIVATE absl::strings PkgConfig::xxhash)

paddle_dp_program(train-ctr ../train/ctr.cc)
target_link_libraries(train-ctr PRIVATE paddle_dp_ctr)
paddle_dp_install_program(train-ctr)
