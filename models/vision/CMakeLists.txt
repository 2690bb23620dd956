find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
pkg_check_modules(exif REQUIRED IMPORTED_TARGET libexif)
pkg_check_modules(webp REQUIRED IMPORTED_TARGET libwebpdemux libwebp)

add_library(paddle_dp_vision STATIC)
paddle_dp_sources(paddle_dp_vision *.cc)
target_link_libraries(paddle_dp_vision
  PUBLIC paddle_dp_models
  PRIVATE JPEG::JPEG PNG::PNG PkgConfig::exif PkgConfig::webp nlohmann_json::nlohmann_json PkgConfig::xxhash)

paddle_dp_program(train-resnet ../train/resnet.cc)
target_link_libraries(train-resnet PRIVATE paddle_dp_vision)
paddle_dp_install_program(train-resnet)
