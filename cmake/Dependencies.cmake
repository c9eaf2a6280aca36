find_package(Threads REQUIRED)
find_package(absl REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
find_package(PNG REQUIRED)
find_library(ISAL_LIBRARY isal REQUIRED)
find_package(Protobuf REQUIRED)
# Only the header: the library is loaded when it is first needed.
find_path(ONEDNN_INCLUDE_DIR oneapi/dnnl/dnnl.h REQUIRED)
find_library(RE2_LIBRARY re2 REQUIRED)

# Asio is headers only, and comes without a CMake package.
find_path(ASIO_INCLUDE_DIR asio/io_context.hpp REQUIRED)
add_library(asio::asio INTERFACE IMPORTED)
target_include_directories(asio::asio INTERFACE ${ASIO_INCLUDE_DIR})
