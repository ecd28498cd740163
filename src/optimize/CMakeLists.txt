find_package(nlohmann_json REQUIRED)
tw_layer(optimize tw_ops tw_autoschedule tw_lower tw_codegen tw_runtime nlohmann_json::nlohmann_json)
# The cache of kernels tells one build of the compiler from another by this.
target_link_options(tw_optimize INTERFACE LINKER:--build-id)
