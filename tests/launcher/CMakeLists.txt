foreach(program IN ITEMS joining_rank rendezvous_load)
  paddle_dp_program(${program} programs/${program}.cc)
  target_link_libraries(${program} PRIVATE PaddleDP::rendezvous)
endforeach()
target_link_libraries(rendezvous_load PRIVATE paddle_dp_test_support)

add_library(card_finders MODULE)
paddle_dp_sources(card_finders doubles/card_finders.cc)
set_target_properties(card_finders PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)

paddle_dp_test(launcher *.cc)
target_link_libraries(launcher_test PRIVATE paddle_dp_launcher)
add_dependencies(launcher_test paddle-launch joining_rank rendezvous_load card_finders)
