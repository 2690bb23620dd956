find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
pkg_check_modules(exif REQUIRED IMPORTED_TARGET libexif)
pkg_check_modules(webp REQUIRED IMPORTED_TARGET libwebpdemux libwebp)

paddle_dp_library(vision_programs *.cc)
target_link_libraries(paddle_dp_vision_programs
  PUBLIC PaddleDP::programs
  PRIVATE JPEG::JPEG PNG::PNG PkgConfig::exif PkgConfig::webp nlohmann_json::nlohmann_json PkgConfig::xxhash)

paddle_dp_train_program(mnist vision_programs)
paddle_dp_train_program(resnet vision_programs)
