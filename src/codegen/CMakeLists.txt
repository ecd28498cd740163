set(llvm_libraries)
foreach(name lldELF lldCommon LLVM)
  find_library(path_of_${name} ${name} PATHS ${TW_LLVM_ROOT}/lib NO_DEFAULT_PATH NO_CACHE REQUIRED)
  list(APPEND llvm_libraries ${path_of_${name}})
endforeach()
# The wheel's module sets the property.
list(TRANSFORM llvm_libraries REPLACE ".*libLLVM.*" "$<$<NOT:$<BOOL:$<TARGET_PROPERTY:HAS_OWN_LLVM>>>:\\0>")
find_package(ZLIB REQUIRED)
find_library(TW_ZSTD zstd REQUIRED)

find_package(glslang CONFIG REQUIRED)

tw_layer(codegen tw_target tw_interp tw_lower glslang::glslang glslang::SPIRV glslang::glslang-default-resource-limits ${llvm_libraries} ZLIB::ZLIB ${TW_ZSTD})
target_include_directories(tw_codegen SYSTEM PRIVATE ${TW_LLVM_ROOT}/include)

add_dependencies(tw_codegen tw_hexagon_support)
set_source_files_properties(link.cpp PROPERTIES OBJECT_DEPENDS ${TW_HEXAGON_SUPPORT}
                            COMPILE_DEFINITIONS TW_HEXAGON_SUPPORT="${TW_HEXAGON_SUPPORT}")
