# The public headers include no other library's, so a user needs none of the dependencies' packages.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/PaddleDPTargets.cmake)
