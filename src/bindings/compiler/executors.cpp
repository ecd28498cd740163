// What the executors of Relay and Relax ask of the compiler.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/compiler/bind.h"
#include "codegen/backend.h"
#include "driver/compile.h"

namespace nb = nanobind;

namespace tw::bindings {
namespace {

Executable compile_for_executor(const std::vector<std::pair<std::string, Graph>>& graphs,
                                const Target& target, bool winograd, std::string interface,
                                std::optional<AheadOfTime> ahead_of_time, int64_t weight_bits,
                                const std::string& precision, const Guide& guide) {
  std::vector<GraphFunction> functions;
  functions.reserve(graphs.size());
  for (const auto& [name, graph] : graphs) functions.push_back({name, graph});
  const nb::gil_scoped_release released;
  return compile(std::move(functions), target,
                 {.winograd = winograd,
                  .interface = std::move(interface),
                  .ahead_of_time = std::move(ahead_of_time),
                  .weight_bits = weight_bits,
                  .precision = parse_precision(precision),
                  .guide = guide},
                 [](std::string_view, int64_t, int64_t) {
                   const nb::gil_scoped_acquire acquired;
                   if (PyErr_CheckSignals() != 0) throw nb::python_error();
                 });
}

}  // namespace

void bind_executors(nb::module_& module) {
  nb::class_<AheadOfTime>(module, "AheadOfTime").def(nb::init<std::string, bool, bool>());
  module.def("compile_for_executor", compile_for_executor, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none(), nb::arg(), nb::arg(), nb::arg());
  module.def("header_of", [](const Executable& executable) { return executable.header; });
  module.def("code_of", [](const Executable& executable, const Target& target, Output output) {
    require(!executable.code.functions.empty(), "the model has no code, since it computes nothing");
    const std::string code = generate(executable.code, target, output);
    return nb::bytes(code.data(), code.size());
  });
}

}  // namespace tw::bindings
