cmake_minimum_required(VERSION 3.25)
project(CAndFortran LANGUAGES C)

find_package(PaddleDP REQUIRED)

add_executable(example-heat-c heat.c)
set_target_properties(example-heat-c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(example-heat-c PRIVATE PaddleDP::c m)

include(CheckLanguage)
if(NOT CMAKE_Fortran_COMPILER)
  unset(CMAKE_Fortran_COMPILER CACHE) # Look again, in case one has been installed since.
endif()
check_language(Fortran)
if(CMAKE_Fortran_COMPILER)
  enable_language(Fortran)
  add_executable(example-dot-fortran dot.f90)
  target_link_libraries(example-dot-fortran PRIVATE PaddleDP::c)
endif()
