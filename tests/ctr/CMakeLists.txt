paddle_dp_test(ctr *.cc)
target_link_libraries(ctr_test PRIVATE PaddleDP::ctr_programs nlohmann_json::nlohmann_json ZLIB::ZLIB)
add_dependencies(ctr_test train-ctr paddle-launch)
