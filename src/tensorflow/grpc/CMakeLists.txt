# gRPC is a module that the library loads, from its own folder, when a stock peer first turns up.
# It holds a private copy of gRPC: the shared one crashes beside TensorFlow's or grpcio's.
add_library(shoal_grpc MODULE module/channel.cc module/core.cc module/server.cc)
target_link_libraries(shoal_grpc PRIVATE shoal shoal_internal grpc::static)
target_link_options(shoal_grpc PRIVATE LINKER:--as-needed LINKER:--no-undefined
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/module/exports.map)
set_target_properties(shoal_grpc PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/src
                                            LINK_DEPENDS_NO_SHARED ON INSTALL_RPATH $ORIGIN)

add_library(shoal_rpc OBJECT load.cc)
target_compile_definitions(shoal_rpc PRIVATE SHOAL_GRPC_MODULE="libshoal_grpc.so")
target_link_libraries(shoal_rpc PRIVATE shoal_internal ${CMAKE_DL_LIBS})
target_link_libraries(shoal PRIVATE $<BUILD_INTERFACE:shoal_rpc>)
