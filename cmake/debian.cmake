# `cpack` makes a Debian package of each component that was built.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME paddle-dp)
set(CPACK_PACKAGE_CONTACT "The paddle-dp authors <paddle-dp@example.org>" CACHE STRING "The packages' maintainer")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian_policy.cmake)
set(needs_main "paddle-dp (= ${PROJECT_VERSION})")

set(CPACK_DEBIAN_MAIN_PACKAGE_NAME paddle-dp)
set(CPACK_DEBIAN_MAIN_DESCRIPTION "The launcher, the training programs, and the libraries with their headers.")
set(CPACK_DEBIAN_MAIN_PACKAGE_RECOMMENDS "dataset-fashion-mnist, libdlpack-dev")
set(CPACK_DEBIAN_MAIN_PACKAGE_SUGGESTS "paddle-dp-mpi, paddle-dp-cuda, bash-completion")
set(CPACK_DEBIAN_MAIN_PACKAGE_CONTROL_EXTRA ${PROJECT_BINARY_DIR}/triggers)
file(CONFIGURE OUTPUT triggers CONTENT "activate-noawait ldconfig\n")

set(CPACK_DEBIAN_MPI_DESCRIPTION "The module for jobs under MPI, and the benchmark of the collectives.")
set(CPACK_DEBIAN_MPI_PACKAGE_DEPENDS "${needs_main}, openmpi-bin")

# NVIDIA's libraries come as often from its installer, or a cluster's modules, as from a package.
set(CPACK_DEBIAN_CUDA_DESCRIPTION "The modules for NVIDIA's cards. They need its driver, CUDA, cuDNN and NCCL.")
set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "${needs_main}, libc6, libstdc++6")
set(CPACK_DEBIAN_CUDA_PACKAGE_SHLIBDEPS OFF)

include(CPack)
