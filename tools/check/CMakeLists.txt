paddle_dp_program(paddle-dp-check *.cc)
target_link_libraries(paddle-dp-check PRIVATE PaddleDP::executor PaddleDP::rendezvous paddle_dp_samples CLI11::CLI11)
paddle_dp_install_program(paddle-dp-check)
