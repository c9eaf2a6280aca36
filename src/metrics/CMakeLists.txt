# Prometheus's page is served by a module that the library loads only if a task is asked for one.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(shoal_metrics MODULE ${sources})
shoal_compile_by_folder(shoal_metrics)
target_link_libraries(shoal_metrics PRIVATE nlohmann_json::nlohmann_json ${PROMETHEUS_PULL_LIBRARY}
                                            ${PROMETHEUS_CORE_LIBRARY})
shoal_module(shoal_metrics)
