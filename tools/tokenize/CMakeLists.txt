paddle_dp_program(paddle-dp-tokenize main.cc)
target_link_libraries(paddle-dp-tokenize PRIVATE PaddleDP::text_programs)
paddle_dp_install_program(paddle-dp-tokenize)
