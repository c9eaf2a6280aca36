# Installs the build in BUILD_DIR, moves the result, and uses it as a user would.
set(scratch ${BUILD_DIR}/install-test)
file(REMOVE_RECURSE ${scratch})

function(run)
  execute_process(COMMAND ${ARGV} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

run(${CMAKE_COMMAND} --install ${BUILD_DIR} --prefix ${scratch}/first-place)
file(RENAME ${scratch}/first-place ${scratch}/prefix)
run(${scratch}/prefix/bin/shoal-server --version)
file(GLOB_RECURSE library ${scratch}/prefix/libshoal.so)
cmake_path(REPLACE_FILENAME library libshoal_grpc.so OUTPUT_VARIABLE module)
if(NOT EXISTS ${module})
  message(FATAL_ERROR "the gRPC module is not installed beside ${library}")
endif()
run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR} -B ${scratch}/user -G ${GENERATOR}
    -DCMAKE_PREFIX_PATH=${scratch}/prefix -DCMAKE_CXX_COMPILER=${COMPILER}
    -DCMAKE_CXX_FLAGS=${FLAGS})
run(${CMAKE_COMMAND} --build ${scratch}/user)
run(${scratch}/user/uses_shoal)
file(REMOVE_RECURSE ${scratch})
