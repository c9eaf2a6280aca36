find_package(CLI11 REQUIRED)

add_executable(shoal-server server_main.cc)
target_compile_definitions(shoal-server PRIVATE SHOAL_VERSION="${PROJECT_VERSION}")
# It only parses flags, and optimising the parser would triple its build time.
target_compile_options(shoal-server PRIVATE -O0)
target_link_libraries(shoal-server PRIVATE shoal shoal_internal CLI11::CLI11)
add_dependencies(shoal-server shoal_grpc shoal_metrics shoal_s3)
set_target_properties(shoal-server PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
                                              LINK_DEPENDS_NO_SHARED ON)
