find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(
  COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# tw_python_module(<name> [libraries...])
#
# Makes the module tilewright._<name> of every source in the folder <name>.
function(tw_python_module name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  nanobind_add_module(_${name} NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${sources})
  target_link_libraries(_${name} PRIVATE ${ARGN})
  # Another package in the process may bring its own LLVM, so export nothing from static libraries.
  target_link_options(_${name} PRIVATE LINKER:--exclude-libs,ALL)
  set_target_properties(_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${TW_PACKAGE_DIR})
  install(TARGETS _${name} LIBRARY DESTINATION tilewright)
endfunction()

tw_python_module(runtime tw_runtime Python::NumPy)
tw_python_module(rpc tw_rpc)
add_dependencies(_rpc tilewright-server tw_dsp)
tw_python_module(compiler tw_driver)
tw_precompile(_compiler bindings <nanobind/nanobind.h> ${TW_COMPILER_HEADERS})
target_compile_options(nanobind-static PRIVATE -w) # Its own sources are not held to our warnings.
