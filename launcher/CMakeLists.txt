if(NOT TARGET paddle_dp_rendezvous)
  add_subdirectory(../collectives/rendezvous ../collectives/rendezvous)
endif()
