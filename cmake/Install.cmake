# A wheel holds the module and the command. Any other install holds the command and a package for find_package(gradine).

if(SKBUILD)
  install(TARGETS gradine_python LIBRARY DESTINATION gradine)
  install(TARGETS gradine_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
  return()
endif()

include(CMakePackageConfigHelpers)
set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/gradine)

if(TARGET gradine_cli)
  install(TARGETS gradine_cli)
endif()
install(TARGETS gradine EXPORT gradine-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/gradine TYPE INCLUDE)
install(EXPORT gradine-targets NAMESPACE gradine:: DESTINATION ${config_dir})
write_basic_package_version_file(gradine-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/gradine-config.cmake ${PROJECT_BINARY_DIR}/gradine-config-version.cmake DESTINATION ${config_dir})
