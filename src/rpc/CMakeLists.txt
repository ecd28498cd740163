find_package(OpenSSL 3 REQUIRED)
find_package(nlohmann_json REQUIRED)
tw_layer(rpc tw_runtime OpenSSL::SSL nlohmann_json::nlohmann_json)

# The program tilewright-server, which is also the tracker.
get_target_property(sources tw_rpc SOURCES)
list(FILTER sources EXCLUDE REGEX "/main.cpp$")
set_target_properties(tw_rpc PROPERTIES SOURCES "${sources}")
add_executable(tilewright-server main.cpp)
target_link_libraries(tilewright-server PRIVATE tw_rpc)

# A server for another machine lies in a folder of its own, such as bin/aarch64-linux.
if(CMAKE_CROSSCOMPILING)
  string(TOLOWER /${CMAKE_SYSTEM_PROCESSOR}-${CMAKE_SYSTEM_NAME} machine)
endif()
set_target_properties(tilewright-server PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${TW_PACKAGE_DIR}/bin${machine})
install(TARGETS tilewright-server RUNTIME DESTINATION tilewright/bin)

# `make fuzz` builds these for real. Here they are only kept compiling, and known to clang-tidy.
if(TW_BUILD_TESTS)
  file(GLOB fuzz_targets CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/fuzz/*.cpp)
  add_library(fuzz_targets OBJECT ${fuzz_targets})
  target_link_libraries(fuzz_targets PRIVATE tw_rpc)
endif()
