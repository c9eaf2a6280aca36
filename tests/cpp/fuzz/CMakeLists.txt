# The ordinary build compiles libFuzzer's entry points too, so that they are checked.
add_library(fuzzer_main OBJECT libfuzzer/main.cc)
target_include_directories(fuzzer_main PRIVATE ..)
target_link_libraries(fuzzer_main PRIVATE shoal_internal)

if(SHOAL_BUILD_FUZZERS)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "_test\\.cc$")
  add_executable(shoal-fuzzer ${sources})
  target_include_directories(shoal-fuzzer PRIVATE ..)
  target_link_libraries(shoal-fuzzer PRIVATE fuzzer_main shoal shoal_internal absl::flat_hash_map)
  target_link_options(shoal-fuzzer PRIVATE -fsanitize=fuzzer)
endif()
