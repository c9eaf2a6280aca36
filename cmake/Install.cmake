# `cmake --install` gives the library, its headers, shoal-server and find_package(shoal).
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/shoal)
install(TARGETS shoal EXPORT shoal)
install(TARGETS shoal_grpc shoal_metrics shoal_s3 LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/shoal TYPE INCLUDE)
# The library is shared and its headers need only the standard library, so users find nothing else.
install(EXPORT shoal NAMESPACE shoal:: FILE shoalConfig.cmake DESTINATION ${config_dir})
write_basic_package_version_file(shoalConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/shoalConfigVersion.cmake DESTINATION ${config_dir})

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(shoal-server PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
install(TARGETS shoal-server)
