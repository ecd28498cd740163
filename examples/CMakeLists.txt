# Builds the C examples against an installed Tilewright:
#
#   cmake -S examples -B out -DCMAKE_PREFIX_PATH="$(python -c 'import tilewright; print(tilewright.__path__[0])')"
#   cmake --build out
cmake_minimum_required(VERSION 3.16)
project(examples LANGUAGES C)

find_package(Tilewright 0.1 REQUIRED)
foreach(name call_kernel run_model)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE Tilewright::runtime)
endforeach()
