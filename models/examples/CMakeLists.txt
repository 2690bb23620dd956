# Each example is a project of its own. Inside this build the targets that it looks for exist already, so the package
# that it finds is empty.
set(PaddleDP_DIR ${CMAKE_CURRENT_BINARY_DIR})
file(CONFIGURE OUTPUT PaddleDPConfig.cmake CONTENT "")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)

foreach(example collectives loop own_gradients scorer trainer xpu_kernels)
  add_subdirectory(${example})
endforeach()
if(TARGET MPI::MPI_C)
  add_subdirectory(solver)
endif()
