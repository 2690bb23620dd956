paddle_dp_protobuf(paddle_dp_rendezvous_service rendezvous.proto GRPC)

paddle_dp_library(rendezvous *.cc)
target_link_libraries(paddle_dp_rendezvous
  PUBLIC PaddleDP::base
  PRIVATE paddle_dp_rendezvous_service OpenSSL::Crypto PkgConfig::xxhash)
