# The component "portable", which `make wheel` installs over the rest, so that the package needs nothing of the machine
# that built it. `make setup` has put the AArch64 server and QEMU in place.
set(portable COMPONENT portable EXCLUDE_FROM_ALL)
set(built ${PROJECT_SOURCE_DIR}/python/tilewright/bin)
install(PROGRAMS ${built}/hexagon/qemu-hexagon DESTINATION tilewright/bin/hexagon ${portable})
install(PROGRAMS ${built}/aarch64-linux/tilewright-server DESTINATION tilewright/bin/aarch64-linux ${portable})

# The compiler's own objects, with LLVM linked in. lld takes what it needs from the archives, in any order.
file(GLOB archives CONFIGURE_DEPENDS ${TW_LLVM_ROOT}/lib/libLLVM*.a ${TW_LLVM_ROOT}/lib/libPolly*.a)

# lld starts every back end. Empty functions stand in for those that we do not use, which saves a third of the size.
file(STRINGS ${TW_LLVM_ROOT}/include/llvm/Config/Targets.def back_ends REGEX "^LLVM_TARGET")
list(FILTER back_ends EXCLUDE REGEX "AArch64|Hexagon|X86")
set(stand_ins)
foreach(part TargetInfo Target TargetMC AsmParser AsmPrinter)
  string(REGEX REPLACE "LLVM_TARGET.([A-Za-z0-9]+).;?" "void LLVMInitialize\\1${part}(void) {}\n" functions "${back_ends}")
  string(APPEND stand_ins "${functions}")
endforeach()
file(CONFIGURE OUTPUT back_ends.c CONTENT "${stand_ins}")

add_library(portable_compiler MODULE EXCLUDE_FROM_ALL $<TARGET_OBJECTS:_compiler> ${PROJECT_BINARY_DIR}/back_ends.c)
target_link_libraries(portable_compiler PRIVATE nanobind-static tw_driver ${archives})
target_link_options(portable_compiler PRIVATE LINKER:--exclude-libs,ALL,--gc-sections,--as-needed)
get_target_property(suffix _compiler SUFFIX)
set_target_properties(portable_compiler PROPERTIES HAS_OWN_LLVM ON LINKER_LANGUAGE CXX INSTALL_RPATH $ORIGIN/lib
                      PREFIX "" OUTPUT_NAME _compiler SUFFIX ${suffix} LIBRARY_OUTPUT_DIRECTORY portable)
install(TARGETS portable_compiler LIBRARY DESTINATION tilewright ${portable})

# A wheel holds no links, so each library goes in under the name that it is asked for by.
function(tw_carry library destination)
  if(EXISTS ${library})
    file(REAL_PATH ${library} real)
    cmake_path(GET library FILENAME name)
    install(PROGRAMS ${real} RENAME ${name} DESTINATION ${destination} ${portable})
  endif()
endfunction()

foreach(name ld-linux-aarch64.so.1 libc.so.6 libm.so.6 libgcc_s.so.1 libstdc++.so.6 libssl.so.3 libcrypto.so.3
             libz.so.1 libzstd.so.1)
  tw_carry(${built}/aarch64-linux/root/usr/lib/aarch64-linux-gnu/${name} tilewright/bin/aarch64-linux/root/lib)
endforeach()

string(REGEX MATCH "^[0-9]+" fmt_major ${fmt_VERSION})
find_library(TW_FMT_LIBRARY libfmt.so.${fmt_major})
tw_carry(${TW_FMT_LIBRARY} tilewright/lib)
