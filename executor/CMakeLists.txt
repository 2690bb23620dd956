find_package(Protobuf REQUIRED)

# A library of its own keeps generated code out of the unity files that are linted.
protobuf_generate_cpp(manifest_source manifest_header checkpoint/manifest.proto)
add_library(paddle_dp_manifest STATIC ${manifest_source})
target_include_directories(paddle_dp_manifest SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(paddle_dp_manifest PUBLIC protobuf::libprotobuf)

paddle_dp_library(executor checkpoint/*.cc data/*.cc metrics/*.cc parallel/*.cc trainer/*.cc)
paddle_dp_public_headers(executor)
target_link_libraries(paddle_dp_executor
  PUBLIC PaddleDP::imperative PaddleDP::collectives
  PRIVATE paddle_dp_manifest PkgConfig::xxhash Threads::Threads)
