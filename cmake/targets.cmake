# How every library, module and program of the project is built.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

if(PADDLE_DP_SANITIZE)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${PADDLE_DP_SANITIZE};-fno-sanitize-recover=all>")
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
endfunction()

# Makes the calling folder's include/ the public headers of paddle_dp_<name>.
function(paddle_dp_public_headers name)
  file(GLOB headers CONFIGURE_DEPENDS include/paddle_dp/*.h)
  target_sources(paddle_dp_${name} PUBLIC FILE_SET HEADERS BASE_DIRS include FILES ${headers})
endfunction()

# paddle_dp_module(name patterns...): lib/paddle_dp/<name>.so, the target paddle_dp_<name>, for `load_module`.
function(paddle_dp_module name)
  add_library(paddle_dp_${name} MODULE)
  paddle_dp_sources(paddle_dp_${name} ${ARGN})
  set_target_properties(paddle_dp_${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/paddle_dp)
endfunction()

function(paddle_dp_program name)
  add_executable(${name})
  paddle_dp_sources(${name} ${ARGN})
endfunction()

# Marks the sources that Highway compiles once for each instruction set. They stay optimised in every build, and never
# fuse a multiply with an add, so that a loop's vector body and its scalar tail round alike.
function(paddle_dp_vectorised)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  set(level -O3)
  set(left_out "HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL")
  if(PADDLE_DP_SANITIZE) # Instrumented loops do not vectorise, and trying takes minutes.
    set(level -O1)
    string(APPEND left_out "|HWY_AVX3")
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
