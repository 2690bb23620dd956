if(NOT TARGET PaddleDP::c)
  return()
endif()

paddle_dp_test(c_api c_api_test.cc)
target_link_libraries(c_api_test PRIVATE PaddleDP::c)

if(TARGET paddle_dp_python)
  add_test(NAME python_package COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_wheel ${PROJECT_BINARY_DIR})
  set_tests_properties(python_package PROPERTIES TIMEOUT 600 LABELS long)
  paddle_dp_run_alone(python_package)
endif()
