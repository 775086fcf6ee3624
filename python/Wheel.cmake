# Lays out a wheel: the extension and its stubs, the command in bin/, and in lib/ the library with
# whatever it links beyond zlib and the C and C++ run times, which every Python has.

# A wheel holds no links, so each library is stored once, under the name that the loader asks for.
set_property(TARGET treefold PROPERTY VERSION)
set_target_properties(treefold PROPERTIES INSTALL_RPATH $ORIGIN)
set_target_properties(treefold_python PROPERTIES INSTALL_RPATH $ORIGIN/lib)
set_target_properties(treefold_cli PROPERTIES INSTALL_RPATH $ORIGIN/../lib)

install(TARGETS treefold_python LIBRARY DESTINATION treefold COMPONENT python)
install(DIRECTORY ${package}/_core DESTINATION treefold COMPONENT python)
install(TARGETS treefold treefold_cli
        LIBRARY DESTINATION treefold/lib COMPONENT python NAMELINK_SKIP
        RUNTIME DESTINATION treefold/bin COMPONENT python)

get_target_property(dependencies treefold LINK_LIBRARIES)
foreach(dependency IN LISTS dependencies)
  if(TARGET ${dependency})
    get_target_property(type ${dependency} TYPE)
    if(type STREQUAL SHARED_LIBRARY)
      install(FILES $<TARGET_FILE:${dependency}> DESTINATION treefold/lib COMPONENT python
              RENAME $<TARGET_SONAME_FILE_NAME:${dependency}>)
    endif()
  endif()
endforeach()
