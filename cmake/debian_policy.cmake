# CPack runs this on the staged packages. It adds what Debian's policy asks for, and an installed tree has no use for.

string(TIMESTAMP now "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(READ ${CMAKE_CURRENT_LIST_DIR}/../LICENSE licence)
foreach(component ${CPACK_COMPONENTS_ALL})
  set(usr ${CPACK_TEMPORARY_DIRECTORY}/${component}/usr)
  string(REGEX REPLACE "-main$" "" package paddle-dp-${component})
  set(doc ${usr}/share/doc/${package})
  file(WRITE ${doc}/copyright "${licence}")
  file(WRITE ${doc}/changelog "paddle-dp (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium\n\n"
    "  * See /usr/share/doc/paddle-dp/CHANGELOG.md.\n\n -- ${CPACK_PACKAGE_CONTACT}  ${now}\n")
  execute_process(COMMAND gzip -9nf ${doc}/changelog COMMAND_ERROR_IS_FATAL ANY)

  if(component STREQUAL mpi) # Debian's Open MPI is on the loader's own path.
    file(GLOB_RECURSE binaries ${usr}/bin/* ${usr}/*.so)
    foreach(binary ${binaries})
      file(RPATH_SET FILE ${binary} NEW_RPATH "$ORIGIN/../lib:$ORIGIN/..")
    endforeach()
  elseif(component STREQUAL cuda)
    file(WRITE ${usr}/share/lintian/overrides/${package}
      "# NVIDIA's installer puts its libraries outside the loader's path.\ncustom-library-search-path\n")
  endif()
endforeach()
