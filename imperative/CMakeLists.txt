paddle_dp_library(imperative autograd/*.cc ops/*.cc nn/*.cc optim/*.cc)
paddle_dp_public_headers(imperative)
target_link_libraries(paddle_dp_imperative PUBLIC PaddleDP::runtime)
