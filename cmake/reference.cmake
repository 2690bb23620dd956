# The target `reference`: the API reference, from the public headers, in reference/html of the build.

find_package(Doxygen QUIET)
if(NOT DOXYGEN_FOUND)
  return()
endif()

file(GLOB public_folders runtime/include collectives/include imperative/include executor/include models/ctr/include
  models/text/include)
set(DOXYGEN_PROJECT_NAME paddle-dp)
set(DOXYGEN_OUTPUT_DIRECTORY reference)
set(DOXYGEN_STRIP_FROM_PATH ${public_folders})
set(DOXYGEN_STRIP_FROM_INC_PATH ${public_folders})
set(DOXYGEN_EXTRACT_ALL YES) # What its name explains has no comment.
set(DOXYGEN_JAVADOC_AUTOBRIEF YES)
set(DOXYGEN_SORT_MEMBER_DOCS NO)
set(DOXYGEN_HIDE_FRIEND_COMPOUNDS YES)
set(DOXYGEN_GENERATE_TREEVIEW YES)
set(DOXYGEN_HAVE_DOT NO)
set(DOXYGEN_QUIET YES)
set(DOXYGEN_WARN_AS_ERROR FAIL_ON_WARNINGS)
doxygen_add_docs(reference ${public_folders} cmake/reference.dox)
