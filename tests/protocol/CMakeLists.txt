add_test(NAME protocol_model COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check)
set_tests_properties(protocol_model PROPERTIES LABELS long TIMEOUT 600 SKIP_RETURN_CODE 77)
