add_library(shoal SHARED)
add_library(shoal::shoal ALIAS shoal)
target_compile_features(shoal PUBLIC cxx_std_20)
target_include_directories(shoal PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                        $<INSTALL_INTERFACE:include>)
target_link_options(shoal PRIVATE LINKER:-Bsymbolic-functions LINKER:--as-needed)

# The private headers, for the tests, the bindings and the apps.
add_library(shoal_internal INTERFACE)
target_include_directories(shoal_internal INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}
                                                    ${PROJECT_SOURCE_DIR}/include)

# Compiles `folder`, and those in it, into the library. Further arguments are libraries that only it
# sees. tests/python/project/test_layers.py says which folders each may include.
function(shoal_layer folder)
  string(REPLACE / _ target shoal_${folder})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_library(${target} OBJECT ${sources})
  shoal_compile_by_folder(${target})
  target_link_libraries(${target} PRIVATE shoal_internal ${ARGN})
  target_link_libraries(shoal PRIVATE $<BUILD_INTERFACE:${target}>)
endfunction()

# For a module, which the library loads from its own folder when it is first needed.
function(shoal_module target)
  target_link_libraries(${target} PRIVATE shoal shoal_internal)
  target_link_options(${target} PRIVATE LINKER:--as-needed LINKER:--no-undefined)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/src
                                             LINK_DEPENDS_NO_SHARED ON INSTALL_RPATH $ORIGIN)
endfunction()

shoal_layer(base absl::strings spdlog::spdlog Threads::Threads ${CMAKE_DL_LIBS})
shoal_layer(tensor)
shoal_layer(simd hwy::hwy Eigen3::Eigen ${CMAKE_DL_LIBS})
target_include_directories(shoal_simd SYSTEM PRIVATE ${ONEDNN_INCLUDE_DIR})
# Highway includes each of these files again for each instruction set.
set_target_properties(shoal_simd PROPERTIES UNITY_BUILD OFF)
# The compiler vectorises the conversions, which are too many to write out for each target.
set_source_files_properties(simd/casts.cc PROPERTIES COMPILE_OPTIONS -ftree-vectorize)

shoal_layer(graph)
shoal_compile_protos(tensor graph trace config checkpoint meta_graph summary)
shoal_layer(wire shoal_messages)
shoal_layer(io absl::strings ZLIB::ZLIB ${ISAL_LIBRARY} ${RE2_LIBRARY})
add_subdirectory(s3)
shoal_layer(storage shoal_messages absl::strings PNG::PNG ${RE2_LIBRARY})

shoal_layer(kernel absl::flat_hash_map absl::inlined_vector)
shoal_layer(state absl::flat_hash_map)
shoal_layer(data absl::flat_hash_map)
shoal_layer(ops absl::flat_hash_map absl::inlined_vector absl::str_format absl::strings
            ${FARMHASH_LIBRARY} ${RE2_LIBRARY})
shoal_layer(plan)
shoal_layer(exec absl::flat_hash_map)
shoal_layer(builder absl::flat_hash_map OpenSSL::Crypto)

shoal_layer(net absl::strings asio::asio OpenSSL::Crypto)
shoal_layer(link absl::strings)
shoal_layer(cluster absl::flat_hash_map)
shoal_layer(tensorflow/lower shoal_messages absl::strings)
add_subdirectory(tensorflow/grpc)
shoal_compile_service_protos(master worker)
shoal_layer(tensorflow/services shoal_service_messages absl::flat_hash_map absl::flat_hash_set)

shoal_layer(server absl::inlined_vector nlohmann_json::nlohmann_json)
add_subdirectory(metrics)
shoal_layer(client absl::inlined_vector nlohmann_json::nlohmann_json)
shoal_layer(extras)

# Kernels have many plain loops over indices.
foreach(layer tensor kernel ops)
  target_compile_options(shoal_${layer} PRIVATE -ftree-vectorize)
endforeach()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # A small step is spent in these. In units as large as theirs, GCC would stop inlining.
  foreach(layer exec link cluster client)
    target_compile_options(shoal_${layer} PRIVATE $<$<CONFIG:Release>:--param=inline-unit-growth=150>)
  endforeach()
endif()
shoal_optimize_less(shoal_builder shoal_extras shoal_server shoal_tensorflow_lower shoal_messages
                    shoal_metrics shoal_s3)
