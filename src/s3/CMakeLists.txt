# The client for s3:// paths is a module that the library loads when the first such path is used.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(shoal_s3 MODULE ${sources})
shoal_compile_by_folder(shoal_s3)
target_link_libraries(shoal_s3 PRIVATE absl::strings absl::time CURL::libcurl
                                       nlohmann_json::nlohmann_json OpenSSL::Crypto pugixml::pugixml)
shoal_module(shoal_s3)
