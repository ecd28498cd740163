// The parts of the module tilewright._compiler, one file each.
#pragma once

#include <nanobind/nanobind.h>

namespace tw::bindings {

void bind_build(nanobind::module_& module);
void bind_compile(nanobind::module_& module);
void bind_graph(nanobind::module_& module);
void bind_language(nanobind::module_& compiler);
void bind_schedule(nanobind::module_& compiler);
void bind_te(nanobind::module_& compiler);
void bind_tuning(nanobind::module_& module);

}  // namespace tw::bindings
