// Compiling graphs, for every front end.
#include "driver/compile.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "bindings/bytes.h"
#include "bindings/compiler/bind.h"
#include "codegen/backend.h"
#include "optimize/passes.h"

namespace nb = nanobind;

namespace tw::bindings {
namespace {

/// Empties the graphs, so that each weight is freed as soon as it has been folded or packed.
Executable compile_graphs(const nb::dict& graphs, const Target& target, const CompileOptions& options,
                          const nb::callable& progress) {
  std::vector<GraphFunction> functions;
  for (const auto& [name, graph] : graphs)
    functions.push_back({nb::cast<std::string>(name), std::exchange(nb::cast<Graph&>(graph), {})});
  const nb::gil_scoped_release released;
  return compile(std::move(functions), target, options,
                 [&](std::string_view stage, int64_t done, int64_t total) {
                   const nb::gil_scoped_acquire acquired;
                   if (PyErr_CheckSignals() != 0) throw nb::python_error();
                   progress(stage, done, total);
                 });
}

void bind_options(nb::module_& module) {
  nb::class_<AheadOfTime>(module, "AheadOfTime").def(nb::init<std::string, bool, bool>());
  nb::class_<CompileOptions>(module, "CompileOptions")
      .def(nb::init<>())
      .def_rw("winograd", &CompileOptions::winograd)
      .def_rw("interface", &CompileOptions::interface)
      .def_rw("ahead_of_time", &CompileOptions::ahead_of_time, nb::for_setter(nb::arg().none()))
      .def_rw("weight_bits", &CompileOptions::weight_bits)
      .def_rw("guide", &CompileOptions::guide)
      .def("set_precision",
           [](CompileOptions& self, std::string_view name) { self.precision = parse_precision(name); });
}

}  // namespace

void bind_compile(nb::module_& module) {
  nb::class_<Target>(module, "Target")
      .def("__init__", [](Target* self, std::string_view text) { new (self) Target(parse_target(text)); })
      .def_ro("triple", &Target::triple)
      .def_ro("features", &Target::features)
      .def_prop_ro("fastest_weight_bits", fastest_weight_bits);
  nb::class_<Executable>(module, "Executable")
      .def_ro("report", &Executable::report)
      .def_ro("header", &Executable::header)
      .def("path", [](const Executable& self) { return self.file.path(); })
      .def("save",
           [](const Executable& self, const nb::bytes& path) {
             const std::string destination = text_of(path);
             const nb::gil_scoped_release released;
             self.file.save(destination);
           })
      .def("code", [](const Executable& self, const Target& target, Output output) {
        require(!self.code.functions.empty(), "the model has no code, since it computes nothing");
        return bytes_from([&] { return generate(self.code, target, output); });
      });
  bind_options(module);
  module.def("compile", compile_graphs);
}

}  // namespace tw::bindings
