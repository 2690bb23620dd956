find_package(Protobuf REQUIRED GLOBAL)
find_package(gRPC CONFIG REQUIRED GLOBAL)
find_package(OpenSSL REQUIRED)

# Compiles the service in `proto`, a path from the repository root, into `target`, which includes "<path>.grpc.pb.h".
function(paddle_dp_grpc_service target proto)
  set(folder ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${folder})
  string(REGEX REPLACE "\\.proto$" "" stem ${folder}/${proto})
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h ${stem}.grpc.pb.cc ${stem}.grpc.pb.h
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out ${folder} --grpc_out ${folder}
            --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> ${PROJECT_SOURCE_DIR}/${proto}
    DEPENDS ${PROJECT_SOURCE_DIR}/${proto})
  # A library of its own keeps generated code out of the unity files that are linted.
  add_library(${target}_service STATIC ${stem}.pb.cc ${stem}.grpc.pb.cc)
  target_compile_options(${target}_service PRIVATE -O1)
  target_include_directories(${target}_service SYSTEM PUBLIC ${folder})
  target_link_libraries(${target}_service PUBLIC gRPC::grpc++ protobuf::libprotobuf)
  target_link_libraries(${target} PRIVATE ${target}_service)
endfunction()

paddle_dp_library(rendezvous *.cc)
paddle_dp_grpc_service(paddle_dp_rendezvous collectives/rendezvous/rendezvous.proto)
target_link_libraries(paddle_dp_rendezvous PUBLIC PaddleDP::base PRIVATE OpenSSL::Crypto PkgConfig::xxhash)
