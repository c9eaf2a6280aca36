find_package(GTest REQUIRED)

# One program for each folder of tests. They are not optimised, which halves their build time.
file(GLOB test_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cc)
list(TRANSFORM test_files REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)
foreach(folder IN LISTS folders)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_executable(${folder}_test ${sources})
  # The fuzzers' files all define the same names.
  if(NOT folder STREQUAL fuzz)
    shoal_compile_by_folder(${folder}_test)
  endif()
  target_compile_options(${folder}_test PRIVATE -O0)
  target_include_directories(${folder}_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${folder}_test PRIVATE shoal shoal_internal absl::flat_hash_map
                                               GTest::gtest_main)
  add_test(NAME ${folder} COMMAND ${folder}_test)
  set_tests_properties(${folder} PROPERTIES TIMEOUT 600)
endforeach()
target_compile_definitions(storage_test PRIVATE SHOAL_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")

if(SHOAL_SANITIZE)
  set(consumer_flags -fsanitize=${SHOAL_SANITIZE})
endif()
add_test(NAME install
         COMMAND ${CMAKE_COMMAND} -DBUILD_DIR=${PROJECT_BINARY_DIR} -DGENERATOR=${CMAKE_GENERATOR}
                 -DCOMPILER=${CMAKE_CXX_COMPILER}
                 -DFLAGS=${consumer_flags}
                 -P ${PROJECT_SOURCE_DIR}/tests/install/check.cmake)
