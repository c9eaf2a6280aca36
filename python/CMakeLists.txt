find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# The build folder holds an importable package: what is built, beside links to the sources.
set(package_dir ${CMAKE_CURRENT_BINARY_DIR}/shoal)

file(GLOB bindings CONFIGURE_DEPENDS bindings/*.cc)
nanobind_add_module(_core NB_SUPPRESS_WARNINGS ${bindings})
shoal_compile_by_folder(_core)
target_compile_definitions(_core PRIVATE SHOAL_VERSION="${PROJECT_VERSION}")
target_link_libraries(_core PRIVATE shoal shoal_internal absl::flat_hash_map Python::NumPy)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package_dir}
                                       LINK_DEPENDS_NO_SHARED ON)

list(TRANSFORM SHOAL_PROTO_FILES REPLACE "^.*/(.*)\\.proto$" "\\1" OUTPUT_VARIABLE proto_names)
shoal_generate_protos(messages DIR ${CMAKE_CURRENT_BINARY_DIR} NAMES ${proto_names}
                      FLAGS --python_out --pyi_out SUFFIXES _pb2.py _pb2.pyi)
file(CONFIGURE OUTPUT ${package_dir}/_wire/__init__.py CONTENT "\"\"\"Generated messages.\"\"\"\n")

# Everything that `import shoal` and the commands need.
add_custom_target(shoal_python ALL DEPENDS _core ${messages})
add_dependencies(shoal_python shoal-server)

if(SKBUILD)
  set(programs _core shoal shoal_grpc shoal_metrics shoal_s3 shoal-server)
  set_target_properties(${programs} PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS ${programs} LIBRARY DESTINATION shoal NAMELINK_SKIP RUNTIME DESTINATION shoal)
  install(DIRECTORY ${package_dir}/_wire DESTINATION shoal)
  if(SHOAL_BUNDLE_ONEDNN)
    # auditwheel follows only what is linked, and oneDNN is loaded by its name.
    find_library(ONEDNN_LIBRARY dnnl REQUIRED)
    file(REAL_PATH ${ONEDNN_LIBRARY} onednn_file)
    string(REGEX MATCH "libdnnl\\.so\\.[0-9]+" onednn_name ${onednn_file})
    install(PROGRAMS ${onednn_file} DESTINATION shoal RENAME ${onednn_name})
  endif()
  return()
endif()

file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/shoal shoal/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/shoal/${entry} ${package_dir}/${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin/shoal-server ${package_dir}/shoal-server SYMBOLIC)
configure_file(shoal.in ${PROJECT_BINARY_DIR}/bin/shoal @ONLY)

nanobind_add_stub(shoal_python_stub MODULE shoal._core OUTPUT ${package_dir}/_core.pyi INCLUDE_PRIVATE
                  PYTHON_PATH ${CMAKE_CURRENT_BINARY_DIR} DEPENDS _core)
add_dependencies(shoal_python shoal_python_stub)
