tw_layer(runtime Threads::Threads ${CMAKE_DL_LIBS})

# The Khronos headers are the same for every machine, so a build for another takes them from this one, and nothing
# that lies beside them.
foreach(header CL/cl.h vulkan/vulkan_core.h vk_video/vulkan_video_codecs_common.h)
  cmake_path(GET header PARENT_PATH folder)
  find_path(TW_${folder}_INCLUDE ${header} PATHS /usr/include NO_CMAKE_FIND_ROOT_PATH REQUIRED)
  file(COPY ${TW_${folder}_INCLUDE}/${folder} DESTINATION khronos FILES_MATCHING PATTERN *.h)
endforeach()
target_include_directories(tw_runtime SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/khronos)

# libtilewright_runtime.so, which exports the C API and nothing else.
add_library(tilewright_runtime SHARED $<TARGET_OBJECTS:tw_runtime>)
target_include_directories(tilewright_runtime INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(tilewright_runtime PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(tilewright_runtime PRIVATE LINKER:--no-undefined
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(tilewright_runtime PROPERTIES LINKER_LANGUAGE CXX EXPORT_NAME runtime
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# The installed Python package is also a prefix for find_package(Tilewright).
include(CMakePackageConfigHelpers)
write_basic_package_version_file(TilewrightConfigVersion.cmake COMPATIBILITY SameMinorVersion)
set(package tilewright/lib/cmake/Tilewright)
install(TARGETS tilewright_runtime EXPORT runtime LIBRARY DESTINATION tilewright/lib
        INCLUDES DESTINATION tilewright/include)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include DESTINATION tilewright)
install(EXPORT runtime NAMESPACE Tilewright:: FILE TilewrightConfig.cmake DESTINATION ${package})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/TilewrightConfigVersion.cmake DESTINATION ${package})

# The tests write artifacts around kernels that are made by hand, so they need the writer but no LLVM.
if(TARGET test_runtime)
  add_library(test_kernels MODULE ${PROJECT_SOURCE_DIR}/tests/runtime/kernels.c)
  target_include_directories(test_kernels PRIVATE ${PROJECT_SOURCE_DIR}/include)
  add_dependencies(test_runtime test_kernels)
  file(GLOB writer ${PROJECT_SOURCE_DIR}/src/codegen/artifact/*.cpp)
  target_sources(test_runtime PRIVATE ${writer})
  target_compile_definitions(test_runtime PRIVATE TW_TEST_KERNELS="$<TARGET_FILE:test_kernels>")
  tw_test_uses(runtime tw_support)
endif()
