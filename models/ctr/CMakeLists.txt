if(NOT CSV_LIBRARY)
  paddle_dp_left_out("train-ctr and the serving library, as libcsv was not found")
  return()
endif()

paddle_dp_protobuf(paddle_dp_data_feed data_feed.proto)

# What a trained model needs: the formats of a sample, the networks, and ClickModel.
paddle_dp_library(serving *.cc)
paddle_dp_public_headers(serving)
target_link_libraries(paddle_dp_serving
  PUBLIC PaddleDP::executor PaddleDP::lines
  PRIVATE paddle_dp_data_feed nlohmann_json::nlohmann_json PkgConfig::xxhash)

# What only train-ctr needs.
paddle_dp_library(ctr_programs job/*.cc)
target_link_libraries(paddle_dp_ctr_programs
  PUBLIC PaddleDP::programs PaddleDP::serving PRIVATE absl::strings PkgConfig::xxhash)
paddle_dp_train_program(ctr ctr_programs)
