# A user's project, built against an installed Shoal.
cmake_minimum_required(VERSION 3.25)
project(uses_shoal LANGUAGES CXX)

find_package(shoal 0.1 REQUIRED)
add_executable(uses_shoal main.cc)
target_link_libraries(uses_shoal PRIVATE shoal::shoal)
