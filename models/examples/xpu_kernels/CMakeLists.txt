# The routines of card_math.h stay undefined until the user's own library is loaded too.
add_library(xpu_kernels MODULE)
paddle_dp_sources(xpu_kernels kernels.cc)
target_link_libraries(xpu_kernels PRIVATE PaddleDP::runtime)
