paddle_dp_test(xpu_on_doubles *.cc)
target_link_libraries(xpu_on_doubles_test PRIVATE PaddleDP::runtime paddle_dp_launcher nlohmann_json::nlohmann_json)
add_dependencies(xpu_on_doubles_test paddle_dp_xpu xpurt xpu_kernels paddle-dp-check paddle-launch train-mnist)
