cmake_minimum_required(VERSION 3.25)
project(Methods LANGUAGES CXX)

find_package(PaddleDP REQUIRED)

foreach(source make_data contrastive gan own_optimizer pinn two_optimizers unet)
  string(REPLACE _ - name example-${source})
  add_executable(${name} ${source}.cc)
  target_link_libraries(${name} PRIVATE PaddleDP::executor)
endforeach()
