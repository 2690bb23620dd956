pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc)

paddle_dp_protobuf(paddle_dp_launcher_service control.proto GRPC)
paddle_dp_protobuf(paddle_dp_membership membership.proto)
target_link_libraries(paddle_dp_membership PUBLIC paddle_dp_launcher_service)

add_library(paddle_dp_launcher STATIC)
paddle_dp_sources(paddle_dp_launcher elastic/*.cc plan/*.cc supervisor/*.cc status/*.cc submit/*.cc)
target_compile_definitions(paddle_dp_launcher PRIVATE PADDLE_DP_VERSION="${PROJECT_VERSION}")
target_link_libraries(paddle_dp_launcher
  PUBLIC PaddleDP::rendezvous paddle_dp_launcher_service paddle_dp_membership
  PRIVATE CLI11::CLI11 PkgConfig::hwloc ${CMAKE_DL_LIBS})

paddle_dp_program(paddle-launch main.cc)
target_link_libraries(paddle-launch PRIVATE paddle_dp_launcher)
add_executable(PaddleDP::paddle-launch ALIAS paddle-launch)
paddle_dp_install_program(paddle-launch EXPORT PaddleDP)
