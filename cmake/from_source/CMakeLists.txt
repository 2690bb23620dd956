# For scripts/install-without-root: the two libraries that conda-forge lacks, from the sources of Debian's packages.
cmake_minimum_required(VERSION 3.25)
project(FromSource LANGUAGES C CXX)
include(ExternalProject)
include(FetchContent)

set(DEBIAN_POOL http://deb.debian.org/debian/pool/main CACHE STRING "Any mirror will do, as the checksums are fixed")

FetchContent_Declare(csv SOURCE_SUBDIR none
  URL ${DEBIAN_POOL}/libc/libcsv/libcsv_3.0.3+dfsg.orig.tar.gz
  URL_HASH SHA256=06fddfaca720a4be7603bad63eb1833bca5b6c5a69b42b1c518a02cda2a73aef)
FetchContent_MakeAvailable(csv)
add_library(csv SHARED ${csv_SOURCE_DIR}/libcsv.c)
install(TARGETS csv DESTINATION lib)
install(FILES ${csv_SOURCE_DIR}/csv.h DESTINATION include)

# It is older than the compilers and CMakes that may build it.
ExternalProject_Add(gloo
  URL ${DEBIAN_POOL}/g/gloo/gloo_0.0~git20231202.5354032.orig.tar.xz
  URL_HASH SHA256=66d6fadb7b07cfcff08f74ae2acfab504e780d6b7536ee74d2011718cda25030
  CMAKE_ARGS -DCMAKE_INSTALL_PREFIX=${CMAKE_INSTALL_PREFIX} -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON
    -DCMAKE_POLICY_VERSION_MINIMUM=3.5 "-DCMAKE_CXX_FLAGS=-include cstdint -include array -w")
