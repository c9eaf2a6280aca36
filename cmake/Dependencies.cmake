find_package(Threads REQUIRED)
find_package(absl REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
find_package(PNG REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_library(ISAL_LIBRARY isal REQUIRED)
find_package(Protobuf REQUIRED)
find_package(CURL 7.85 REQUIRED)
find_package(pugixml REQUIRED)
find_library(PROMETHEUS_CORE_LIBRARY prometheus-cpp-core REQUIRED)
find_library(PROMETHEUS_PULL_LIBRARY prometheus-cpp-pull REQUIRED)
# Only the header: the library is loaded when it is first needed.
find_path(ONEDNN_INCLUDE_DIR oneapi/dnnl/dnnl.h REQUIRED)
find_library(RE2_LIBRARY re2 REQUIRED)
find_library(FARMHASH_LIBRARY farmhash REQUIRED)

# Asio is headers only, and comes without a CMake package.
find_path(ASIO_INCLUDE_DIR asio/io_context.hpp REQUIRED)
add_library(asio::asio INTERFACE IMPORTED)
target_include_directories(asio::asio INTERFACE ${ASIO_INCLUDE_DIR})

# gRPC's core without TLS, as archives, and the shared libraries that they need.
find_path(GRPC_INCLUDE_DIR grpc/grpc.h REQUIRED)
find_library(CARES_LIBRARY cares REQUIRED)
find_package(ZLIB REQUIRED)
add_library(grpc::static INTERFACE IMPORTED)
target_include_directories(grpc::static INTERFACE ${GRPC_INCLUDE_DIR})
foreach(name grpc_unsecure gpr upb address_sorting)
  find_library(GRPC_${name}_ARCHIVE lib${name}.a REQUIRED)
  target_link_libraries(grpc::static INTERFACE ${GRPC_${name}_ARCHIVE})
endforeach()
target_link_libraries(
  grpc::static INTERFACE ${CARES_LIBRARY} ZLIB::ZLIB absl::cord absl::flat_hash_map
                         absl::random_random absl::statusor absl::synchronization absl::time)
