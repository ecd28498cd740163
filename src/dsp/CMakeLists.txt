# Code for a Hexagon DSP, built by LLVM's clang and lld with no C library:
#
#   hexagon_support.o      what generated code may call; the compiler embeds it
#   tilewright-dsp         the runtime, as a program for QEMU
#   libtilewright_skel.so  the runtime, as a FastRPC library for a phone
#
# clangd and clang-tidy read compile_flags.txt too.
find_program(TW_HEXAGON_CXX clang++ PATHS ${TW_LLVM_ROOT}/bin NO_DEFAULT_PATH REQUIRED)
find_program(TW_HEXAGON_LD ld.lld PATHS ${TW_LLVM_ROOT}/bin NO_DEFAULT_PATH REQUIRED)
file(STRINGS compile_flags.txt flags)
list(TRANSFORM flags REPLACE "^-I" "-I${CMAKE_CURRENT_SOURCE_DIR}/")
if(TW_WERROR)
  list(APPEND flags -Werror)
endif()

# Sets <result> to the objects of the sources in <folder>.
function(tw_hexagon_objects result folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  set(objects)
  foreach(source IN LISTS sources)
    cmake_path(GET source STEM name)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${result}_${name}.o)
    add_custom_command(
      OUTPUT ${object} DEPENDS ${source} compile_flags.txt DEPFILE ${object}.d VERBATIM
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${TW_HEXAGON_CXX} ${flags} -MD -MF ${object}.d -c ${source} -o ${object})
    list(APPEND objects ${object})
  endforeach()
  set(${result} ${objects} PARENT_SCOPE)
endfunction()

function(tw_hexagon_link output)
  cmake_parse_arguments(PARSE_ARGV 1 link "" "" "OPTIONS;OBJECTS")
  add_custom_command(OUTPUT ${output} DEPENDS ${link_OBJECTS} VERBATIM
                     COMMAND ${TW_HEXAGON_LD} ${link_OPTIONS} ${link_OBJECTS} -o ${output})
endfunction()

tw_hexagon_objects(support support)
tw_hexagon_objects(core ../runtime/core)
tw_hexagon_objects(common .)
tw_hexagon_objects(qemu qemu)
tw_hexagon_objects(phone phone)

set(folder ${TW_PACKAGE_DIR}/bin/hexagon)
file(MAKE_DIRECTORY ${folder})
install(PROGRAMS ${folder}/tilewright-dsp ${folder}/libtilewright_skel.so DESTINATION tilewright/bin/hexagon)
set(TW_HEXAGON_SUPPORT ${CMAKE_CURRENT_BINARY_DIR}/hexagon_support.o)
tw_hexagon_link(${TW_HEXAGON_SUPPORT} OPTIONS --relocatable OBJECTS ${support})
set(runtime ${core} ${common} ${TW_HEXAGON_SUPPORT})
tw_hexagon_link(${folder}/tilewright-dsp OPTIONS --gc-sections OBJECTS ${runtime} ${qemu})
# A phone's loader wants two segments, and the old hash table.
tw_hexagon_link(${folder}/libtilewright_skel.so OBJECTS ${runtime} ${phone}
                OPTIONS -shared -Bsymbolic --gc-sections --hash-style=sysv -zmax-page-size=4096 -znorelro
                        --no-rosegment -zseparate-loadable-segments -soname libtilewright_skel.so)

add_custom_target(tw_hexagon_support DEPENDS ${TW_HEXAGON_SUPPORT})
add_custom_target(tw_dsp ALL DEPENDS ${folder}/tilewright-dsp ${folder}/libtilewright_skel.so)
add_dependencies(tw_dsp tw_hexagon_support)
set(TW_HEXAGON_SUPPORT ${TW_HEXAGON_SUPPORT} PARENT_SCOPE)
