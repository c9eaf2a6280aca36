# Every src/wire/NAME.proto is imported as "shoal/_wire/NAME.proto", which makes its C++ header
# "shoal/_wire/NAME.pb.h" and its Python module shoal._wire.NAME_pb2.
set(SHOAL_PROTO_DIR ${PROJECT_SOURCE_DIR}/src/wire)
file(GLOB SHOAL_PROTO_FILES CONFIGURE_DEPENDS ${SHOAL_PROTO_DIR}/*.proto)

# Runs protoc on the files NAMES, with FLAGS, and appends to the list `outputs` the files that it
# writes under DIR: one for each name and each of SUFFIXES.
function(shoal_generate_protos outputs)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" DIR "NAMES;FLAGS;SUFFIXES")
  list(TRANSFORM arg_FLAGS APPEND =${arg_DIR})
  file(MAKE_DIRECTORY ${arg_DIR})
  foreach(name IN LISTS arg_NAMES)
    list(TRANSFORM arg_SUFFIXES PREPEND ${arg_DIR}/shoal/_wire/${name} OUTPUT_VARIABLE files)
    add_custom_command(
      OUTPUT ${files}
      COMMAND protobuf::protoc --proto_path=shoal/_wire=${SHOAL_PROTO_DIR} ${arg_FLAGS}
              shoal/_wire/${name}.proto
      DEPENDS ${SHOAL_PROTO_DIR}/${name}.proto
      VERBATIM)
    list(APPEND ${outputs} ${files})
  endforeach()
  set(${outputs} ${${outputs}} PARENT_SCOPE)
endfunction()

# Compiles the named files into the library. A layer that includes their headers links shoal_messages.
function(shoal_compile_protos)
  set(dir ${PROJECT_BINARY_DIR}/generated)
  shoal_generate_protos(sources DIR ${dir} NAMES ${ARGN} FLAGS --cpp_out SUFFIXES .pb.cc .pb.h)
  add_library(shoal_messages OBJECT ${sources})
  target_include_directories(shoal_messages SYSTEM PUBLIC ${dir})
  target_link_libraries(shoal_messages PUBLIC protobuf::libprotobuf)
  target_link_libraries(shoal PRIVATE $<BUILD_INTERFACE:shoal_messages>)
endfunction()
