find_library(CSV_LIBRARY csv)
if(NOT CSV_LIBRARY)
  paddle_dp_left_out("train-ctr, as libcsv was not found")
  return()
endif()

paddle_dp_protobuf(paddle_dp_data_feed data_feed.proto)

add_library(paddle_dp_ctr STATIC)
paddle_dp_sources(paddle_dp_ctr *.cc)
target_link_libraries(paddle_dp_ctr
  PUBLIC paddle_dp_models
  PRIVATE paddle_dp_data_feed ${CSV_LIBRARY} nlohmann_json::nlohmann_json PkgConfig::xxhash)

paddle_dp_program(train-ctr ../train/ctr.cc)
target_link_libraries(train-ctr PRIVATE paddle_dp_ctr)
paddle_dp_install_program(train-ctr)
