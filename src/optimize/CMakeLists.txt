find_package(nlohmann_json REQUIRED)
tw_layer(optimize tw_ops tw_autoschedule tw_lower tw_codegen tw_runtime nlohmann_json::nlohmann_json)
