pkg_check_modules(libarchive REQUIRED IMPORTED_TARGET GLOBAL libarchive)

# What the train-* programs share.
add_library(paddle_dp_models STATIC)
paddle_dp_sources(paddle_dp_models datasets/*.cc networks/*.cc job/*.cc)
target_link_libraries(paddle_dp_models
  PUBLIC PaddleDP::executor
  PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::libarchive PkgConfig::xxhash ZLIB::ZLIB)

foreach(model mnist word2vec gpt lstm)
  paddle_dp_program(train-${model} train/${model}.cc)
  target_link_libraries(train-${model} PRIVATE paddle_dp_models)
  paddle_dp_install_program(train-${model})
endforeach()

paddle_dp_add_subfolders()
target_link_libraries(train-mnist PRIVATE paddle_dp_vision)
