find_package(Protobuf REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)

# A library of its own keeps generated code out of the unity files that are linted.
protobuf_generate_cpp(data_feed_source data_feed_header data_feed.proto)
add_library(paddle_dp_data_feed STATIC ${data_feed_source})
target_include_directories(paddle_dp_data_feed SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(paddle_dp_data_feed PUBLIC protobuf::libprotobuf)

add_library(paddle_dp_ctr STATIC)
paddle_dp_sources(paddle_dp_ctr *.cc)
target_link_libraries(paddle_dp_ctr
  PUBLIC paddle_dp_models
  PRIVATE paddle_dp_data_feed ${CSV_LIBRARY} nlohmann_json::nlohmann_json PkgConfig::xxhash)

paddle_dp_program(train-ctr ../train/ctr.cc)
target_link_libraries(train-ctr PRIVATE paddle_dp_ctr)
