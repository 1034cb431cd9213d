# `cmake --install` and the Debian package.
include(CMakePackageConfigHelpers)

foreach(header IN LISTS DYSEG_PUBLIC_HEADERS)
  get_filename_component(folder ${header} DIRECTORY)
  install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/dyseg/${folder})
endforeach()

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
get_property(parts TARGET dyseg_parts PROPERTY MANUALLY_ADDED_DEPENDENCIES)
set_target_properties(dyseg_program PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
set_target_properties(${parts} PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS dyseg dyseg_headers dyseg_kernels EXPORT dyseg)
install(TARGETS dyseg_program ${parts} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY configs examples DESTINATION ${CMAKE_INSTALL_DATADIR}/dyseg)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/dyseg)
write_basic_package_version_file(dysegConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT dyseg NAMESPACE dyseg:: FILE dysegTargets.cmake DESTINATION ${package_dir})
install(FILES cmake/dysegConfig.cmake cmake/dysegOps.cmake ${PROJECT_BINARY_DIR}/dysegConfigVersion.cmake
  DESTINATION ${package_dir})

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The dyseg project")
set(CPACK_PACKAGE_DESCRIPTION "Trains, evaluates and runs segmentation models within a memory limit, from PaddleSeg's configs and weights.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake, g++, libfmt-dev, libopencv-core-dev, openmpi-bin")
include(CPack)
