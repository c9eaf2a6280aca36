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

# Compiles src/tensorflow/services/NAME.proto, which only C++ uses, as "shoal/_interop/NAME.pb.h". A layer that
# includes these headers links shoal_service_messages.
function(shoal_compile_service_protos)
  set(dir ${PROJECT_BINARY_DIR}/generated)
  set(source_dir ${PROJECT_SOURCE_DIR}/src/tensorflow/services)
  foreach(name IN LISTS ARGN)
    set(files ${dir}/shoal/_interop/${name}.pb.cc ${dir}/shoal/_interop/${name}.pb.h)
    add_custom_command(
      OUTPUT ${files}
      COMMAND protobuf::protoc --proto_path=shoal/_wire=${SHOAL_PROTO_DIR}
              --proto_path=shoal/_interop=${source_dir} --cpp_out=${dir}
              shoal/_interop/${name}.proto
      DEPENDS ${source_dir}/${name}.proto
      VERBATIM)
    list(APPEND sources ${files})
  endforeach()
  add_library(shoal_service_messages OBJECT ${sources})
  target_link_libraries(shoal_service_messages PUBLIC shoal_messages)
  target_link_libraries(shoal PRIVATE $<BUILD_INTERFACE:shoal_service_messages>)
endfunction()

# Compiles the named files into the library. A layer that includes their headers links shoal_messages.
function(shoal_compile_protos)
  set(dir ${PROJECT_BINARY_DIR}/generated)
  shoal_generate_protos(sources DIR ${dir} NAMES ${ARGN} FLAGS --cpp_out SUFFIXES .pb.cc .pb.h)
  add_library(shoal_messages OBJECT ${sources})
  target_include_directories(shoal_messages SYSTEM PUBLIC ${dir})
  target_link_libraries(shoal_messages PUBLIC protobuf::libprotobuf)
  if(SHOAL_SANITIZE STREQUAL "thread")
    # The first macro adds fields to protobuf's maps, which the installed library does not have.
    target_compile_options(shoal_messages PUBLIC -U__SANITIZE_THREAD__ -D_GLIBCXX_TSAN=1)
  endif()
  target_link_libraries(shoal PRIVATE $<BUILD_INTERFACE:shoal_messages>)
endfunction()
