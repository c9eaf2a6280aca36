cmake_minimum_required(VERSION 3.25)
project(shoal VERSION 0.1.0 LANGUAGES CXX)

option(SHOAL_BUILD_TESTS "Build the C++ tests" OFF)
option(SHOAL_BUILD_EXAMPLES "Build the C++ examples" OFF)
option(SHOAL_BUILD_PYTHON "Build the Python package" OFF)
option(SHOAL_WARNINGS_AS_ERRORS "Fail the build on a warning" OFF)
set(SHOAL_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined or thread")

include(cmake/CompilerOptions.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Protos.cmake)

add_subdirectory(src)
if(SHOAL_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
