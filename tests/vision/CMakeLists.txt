find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)

paddle_dp_test(vision *.cc)
target_link_libraries(vision_test PRIVATE paddle_dp_vision JPEG::JPEG PNG::PNG nlohmann_json::nlohmann_json)
add_dependencies(vision_test train-resnet paddle-launch)
