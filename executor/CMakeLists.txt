paddle_dp_library(executor data/*.cc metrics/*.cc parallel/*.cc trainer/*.cc)
paddle_dp_public_headers(executor)
target_link_libraries(paddle_dp_executor PUBLIC PaddleDP::imperative PaddleDP::collectives PRIVATE Threads::Threads)
