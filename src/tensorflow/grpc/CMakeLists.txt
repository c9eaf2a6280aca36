# gRPC is a module that the library loads, from its own folder, when a stock peer first turns up.
# It holds a private copy of gRPC: the shared one crashes beside TensorFlow's or grpcio's.
add_library(shoal_grpc MODULE module/channel.cc module/core.cc module/server.cc)
target_link_libraries(shoal_grpc PRIVATE grpc::static)
target_link_options(shoal_grpc PRIVATE
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/module/exports.map)
shoal_module(shoal_grpc)

add_library(shoal_rpc OBJECT load.cc)
target_link_libraries(shoal_rpc PRIVATE shoal_internal)
target_link_libraries(shoal PRIVATE $<BUILD_INTERFACE:shoal_rpc>)
