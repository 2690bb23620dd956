pkg_check_modules(libarchive REQUIRED IMPORTED_TARGET GLOBAL libarchive)
find_library(CSV_LIBRARY csv)

# Lines and CSV rows, which the programs and the serving library both read. The headers of the libraries behind the
# programs come with it.
paddle_dp_library(lines lines/lines.cc)
paddle_dp_public_headers(lines)
target_link_libraries(paddle_dp_lines PUBLIC PaddleDP::base)
if(CSV_LIBRARY)
  target_sources(paddle_dp_lines PRIVATE lines/csv_rows.cc)
  target_link_libraries(paddle_dp_lines PRIVATE ${CSV_LIBRARY})
endif()

# What the train-* programs share.
paddle_dp_library(programs datasets/*.cc job/*.cc)
target_link_libraries(paddle_dp_programs
  PUBLIC PaddleDP::executor PaddleDP::lines
  PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::libarchive PkgConfig::xxhash ZLIB::ZLIB)

# paddle_dp_train_program(model library): train-<model>. It sees only public headers, as a user's copy of it would.
function(paddle_dp_train_program model library)
  add_executable(train-${model} ${PROJECT_SOURCE_DIR}/models/train/${model}.cc)
  target_compile_options(train-${model} PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
  target_link_libraries(train-${model} PRIVATE PaddleDP::${library})
  paddle_dp_install_program(train-${model})
endfunction()

paddle_dp_train_program(word2vec programs)
paddle_dp_install(DIRECTORY train DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/paddle-dp/models)

paddle_dp_add_subfolders()
