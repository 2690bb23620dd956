find_package(Python3 3.11 COMPONENTS Interpreter Development.Module QUIET)
if(NOT Python3_Development.Module_FOUND OR PADDLE_DP_SANITIZE)
  paddle_dp_left_out("the Python package, which needs the headers of Python 3.11 or later")
  return()
endif()

# With python/ of the build folder on PYTHONPATH, the package can be imported as it is. The wheel is made from it.
set(package ${PROJECT_BINARY_DIR}/python/paddle_dp)
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/paddle_dp paddle_dp/*.py* paddle_dp/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(entry IN LISTS entries ITEMS torch)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/paddle_dp/${entry} ${package}/${entry} SYMBOLIC)
endforeach()

add_library(paddle_dp_python MODULE)
paddle_dp_sources(paddle_dp_python native/*.cc)
target_compile_definitions(paddle_dp_python PRIVATE Py_LIMITED_API=0x030B0000 PY_SSIZE_T_CLEAN)
target_link_libraries(paddle_dp_python PRIVATE PaddleDP::c Python3::Module)
set_target_properties(paddle_dp_python PROPERTIES
  PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package} CXX_VISIBILITY_PRESET hidden)
