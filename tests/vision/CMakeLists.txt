find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(webp_encoder REQUIRED IMPORTED_TARGET libwebpmux libwebp)

paddle_dp_test(vision *.cc)
target_link_libraries(vision_test PRIVATE PaddleDP::vision_programs JPEG::JPEG PNG::PNG ZLIB::ZLIB
  PkgConfig::webp_encoder nlohmann_json::nlohmann_json)
add_dependencies(vision_test train-resnet train-mnist paddle-launch)
