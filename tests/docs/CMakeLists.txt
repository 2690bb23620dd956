add_test(NAME manual_links COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/links.py)

set(folders "$<TARGET_PROPERTY:paddle_dp_serving,INTERFACE_INCLUDE_DIRECTORIES>"
  ${PROJECT_SOURCE_DIR}/models/text/include)
add_test(NAME manual_code COMMAND_EXPAND_LISTS
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/blocks.py ${CMAKE_CXX_COMPILER} "-I$<JOIN:${folders},;-I>")
