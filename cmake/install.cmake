# What `cmake --install` lays out. Every path in the tree is relative, so that it can be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# What needs MPI or CUDA is a component, and so a Debian package, of its own.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME main)
set(component_of_paddle_dp_mpi mpi)
set(component_of_paddle-dp-bench mpi)
set(component_of_paddle_dp_cuda cuda)
set(component_of_paddle_dp_nccl cuda)

# A dependency outside the loader's own folders is found again where the build found it.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

macro(paddle_dp_install)
  if(PADDLE_DP_INSTALL)
    install(${ARGN})
  endif()
endmacro()

# Installs `target` in `folder`, from where it finds the libraries. Further arguments go to install(TARGETS).
function(paddle_dp_install_target target folder)
  file(RELATIVE_PATH to_libraries /${folder} /${CMAKE_INSTALL_LIBDIR})
  set_property(TARGET ${target} PROPERTY INSTALL_RPATH "$ORIGIN/${to_libraries}" ${CMAKE_INSTALL_RPATH})
  paddle_dp_install(TARGETS ${target} ${ARGN} DESTINATION ${folder})
endfunction()

macro(paddle_dp_choose_component target)
  if(DEFINED component_of_${target})
    set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME ${component_of_${target}})
  endif()
endmacro()

# A library that is not to be installed is built only if something links it.
function(paddle_dp_install_library target)
  paddle_dp_install_target(${target} ${CMAKE_INSTALL_LIBDIR} EXPORT PaddleDP)
  target_include_directories(${target} INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  set_property(TARGET ${target} PROPERTY EXCLUDE_FROM_ALL $<NOT:$<BOOL:${PADDLE_DP_INSTALL}>>)
endfunction()

function(paddle_dp_install_module target)
  paddle_dp_choose_component(${target})
  paddle_dp_install_target(${target} ${CMAKE_INSTALL_LIBDIR}/paddle_dp)
endfunction()

# Installs a program with its completion and its man page, which both come from its --help.
function(paddle_dp_install_program target)
  if(NOT PADDLE_DP_INSTALL)
    return()
  endif()
  paddle_dp_choose_component(${target})
  paddle_dp_install_target(${target} ${CMAKE_INSTALL_BINDIR} ${ARGN})
  install(FILES ${PROJECT_SOURCE_DIR}/cmake/completion.bash
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME ${target})
  if(HELP2MAN)
    set(page ${PROJECT_BINARY_DIR}/man/${target}.1)
    add_custom_command(OUTPUT ${page}.gz DEPENDS ${target} ${PROJECT_SOURCE_DIR}/cmake/man-page VERBATIM
      COMMAND ${PROJECT_SOURCE_DIR}/cmake/man-page ${HELP2MAN} $<TARGET_FILE:${target}> ${PROJECT_VERSION} ${page})
    add_custom_target(${target}-man ALL DEPENDS ${page}.gz)
    install(FILES ${page}.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  endif()
endfunction()

# Inside this build, and in a project that holds it, find_package(PaddleDP) finds the targets that exist already.
set(redirects ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR})
file(TOUCH ${redirects}/PaddleDPConfig.cmake)
write_basic_package_version_file(${redirects}/PaddleDPConfigVersion.cmake COMPATIBILITY SameMinorVersion)

if(NOT PADDLE_DP_INSTALL)
  return()
endif()

find_program(HELP2MAN help2man)
if(NOT HELP2MAN)
  paddle_dp_left_out("the man pages, as help2man was not found")
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/PaddleDP)
install(EXPORT PaddleDP NAMESPACE PaddleDP:: FILE PaddleDPTargets.cmake DESTINATION ${package_folder})
install(FILES cmake/PaddleDPConfig.cmake ${redirects}/PaddleDPConfigVersion.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH to_prefix /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
configure_file(cmake/paddle-dp.pc.in paddle-dp.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/paddle-dp.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(manual ${CMAKE_INSTALL_DATADIR}/doc/paddle-dp)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION ${manual})
install(DIRECTORY docs DESTINATION ${manual})
install(PROGRAMS scripts/quantize.py DESTINATION ${manual}/examples)
