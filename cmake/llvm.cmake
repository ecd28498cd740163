# Takes the newest supported LLVM that has lld's libraries beside it. -DTW_LLVM_ROOT=<prefix> chooses another.
function(tw_has_lld result prefix)
  if(NOT EXISTS ${prefix}/include/llvm-c/Core.h OR NOT EXISTS ${prefix}/lib/liblldELF.a)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_path(TW_LLVM_ROOT include/lld/Common/Driver.h
          HINTS /usr/lib/llvm-22 /usr/lib/llvm-21 /usr/lib/llvm-20 /usr/lib/llvm-19
          VALIDATOR tw_has_lld DOC "The prefix under which LLVM and lld are installed")
