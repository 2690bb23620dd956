# How every library, module and program of the project is built.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, Debug, RelWithDebInfo or MinSizeRel" FORCE)
endif()

if(PADDLE_DP_SANITIZE)
  # The check for null pointers takes a sixth of the build, and AddressSanitizer reports a read through one anyway.
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${PADDLE_DP_SANITIZE};-fno-sanitize=null;-fno-sanitize-recover=all>")
  add_link_options(-fsanitize=${PADDLE_DP_SANITIZE})
endif()

# Gives `target` the sources that match the patterns, the warnings, and the root that private includes start from.
function(paddle_dp_sources target)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  target_sources(${target} PRIVATE ${sources})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-fno-semantic-interposition>")
  target_link_libraries(${target} PRIVATE fmt::fmt)
endfunction()

# paddle_dp_library(name patterns...): the shared library paddle_dp_<name>, also known as PaddleDP::<name>.
function(paddle_dp_library name)
  add_library(paddle_dp_${name} SHARED)
  add_library(PaddleDP::${name} ALIAS paddle_dp_${name})
  paddle_dp_sources(paddle_dp_${name} ${ARGN})
  target_compile_features(paddle_dp_${name} PUBLIC cxx_std_20)
  # Before version 1, a minor release may change the binary interface.
  set_target_properties(paddle_dp_${name} PROPERTIES
    EXPORT_NAME ${name} VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  paddle_dp_install_library(paddle_dp_${name})
endfunction()

# Makes the calling folder's include/ the public headers of paddle_dp_<name>.
function(paddle_dp_public_headers name)
  target_include_directories(paddle_dp_${name} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  paddle_dp_install(DIRECTORY include/ TYPE INCLUDE)
endfunction()

# paddle_dp_module(name patterns...): lib/paddle_dp/<name>.so, the target paddle_dp_<name>, for `load_module`.
function(paddle_dp_module name)
  add_library(paddle_dp_${name} MODULE)
  paddle_dp_sources(paddle_dp_${name} ${ARGN})
  set_target_properties(paddle_dp_${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/paddle_dp)
  paddle_dp_install_module(paddle_dp_${name})
endfunction()

function(paddle_dp_program name)
  add_executable(${name})
  paddle_dp_sources(${name} ${ARGN})
endfunction()

# paddle_dp_protobuf(name proto [GRPC]): the static library `name`, whose users include "<path>.pb.h" and
# "<path>.grpc.pb.h" from the repository root. A library of its own keeps generated code out of linted unity files.
function(paddle_dp_protobuf name proto)
  set(folder ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${folder})
  file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${proto})
  string(REGEX REPLACE "\\.proto$" "" stem ${folder}/${path})
  set(outputs ${stem}.pb.cc ${stem}.pb.h)
  set(generators --cpp_out ${folder})
  add_library(${name} STATIC EXCLUDE_FROM_ALL)
  if(GRPC IN_LIST ARGN)
    list(APPEND outputs ${stem}.grpc.pb.cc ${stem}.grpc.pb.h)
    list(APPEND generators --grpc_out ${folder} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
    target_compile_options(${name} PRIVATE -O1)
    target_link_libraries(${name} PUBLIC gRPC::grpc++)
  endif()
  add_custom_command(OUTPUT ${outputs} DEPENDS ${proto}
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} ${generators} ${PROJECT_SOURCE_DIR}/${path})
  target_sources(${name} PRIVATE ${outputs})
  target_include_directories(${name} SYSTEM PUBLIC ${folder})
  target_link_libraries(${name} PUBLIC protobuf::libprotobuf)
endfunction()

# Says that a part is not built, in the words that scripts/quickstart looks for.
function(paddle_dp_left_out what)
  message(STATUS "Left out: ${what}")
endfunction()

# Marks the sources that Highway compiles once for each instruction set. They stay optimised in every build, and never
# fuse a multiply with an add, so that a loop's vector body and its scalar tail round alike.
function(paddle_dp_vectorised)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  set(level -O3)
  set(left_out "HWY_SSSE3|HWY_SSE4|(HWY_AVX3-1)") # The lower bits are the later variants of AVX-512.
  if(PADDLE_DP_SANITIZE) # Instrumented loops do not vectorise, and trying takes minutes.
    set(level -O1)
    string(APPEND left_out "|HWY_AVX3")
  endif()
  if(CMAKE_CXX_COMPILER_ID MATCHES Clang) # It vectorises fewer of the loops, and does not know GCC's hints.
    list(APPEND level -Wno-pass-failed -Wno-unknown-pragmas)
  endif()
  set_source_files_properties(${sources} PROPERTIES
    SKIP_UNITY_BUILD_INCLUSION ON
    COMPILE_OPTIONS "${level};-fno-math-errno;-fno-trapping-math;-ffp-contract=off"
    COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(${left_out})")
endfunction()

# Adds each folder below the calling one that has a CMakeLists.txt.
function(paddle_dp_add_subfolders)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  list(TRANSFORM lists REPLACE "/CMakeLists.txt$" "" OUTPUT_VARIABLE folders)
  foreach(folder IN LISTS folders)
    add_subdirectory(${folder})
  endforeach()
endfunction()
