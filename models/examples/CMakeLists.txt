# Each of these is a project of its own, and is installed as source beside the manual.
set(projects c_and_fortran collectives loop methods own_gradients scorer solver text trainer)
paddle_dp_install(DIRECTORY ${projects} DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/paddle-dp/models/examples)
if(NOT TARGET MPI::MPI_C)
  list(REMOVE_ITEM projects solver)
endif()
if(NOT TARGET PaddleDP::c)
  list(REMOVE_ITEM projects c_and_fortran)
endif()

add_compile_options(-Wall -Wextra "$<$<COMPILE_LANGUAGE:C,CXX>:-Wno-missing-field-initializers>")
foreach(example ${projects} xpu_kernels)
  add_subdirectory(${example})
endforeach()
