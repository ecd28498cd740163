// Building kernels that a user has written.
#include "driver/build.h"

#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/bytes.h"
#include "bindings/compiler/bind.h"
#include "bindings/compiler/casters.h"
#include "bindings/compiler/interruptible.h"
#include "codegen/link.h"
#include "codegen/llvm/compile.h"
#include "interp/stub.h"

namespace tw::bindings {
namespace {

BuiltModule build(const std::vector<PrimFunc>& functions, const Target& target, bool schedule,
                  const Lowering& lowering, const Records& records) {
  std::vector<PreparedFunction> prepared = [&] {
    const nb::gil_scoped_release released;
    return prepare_functions(functions, target, schedule, records, lowering);
  }();
  const auto built = std::make_shared<std::optional<BuiltModule>>();
  run_interruptibly([built, prepared = std::move(prepared), target] { built->emplace(prepared, target); });
  return std::move(**built);
}

}  // namespace

void bind_build(nb::module_& module) {
  nb::enum_<Output>(module, "Output")
      .value("OBJECT", Output::Object)
      .value("ASSEMBLY", Output::Assembly)
      .value("LLVM_IR", Output::LlvmIr)
      .value("C_SOURCE", Output::CSource);

  nb::class_<BuiltModule>(module, "BuiltModule")
      .def(
          "__init__",
          [](BuiltModule* self, const std::vector<PrimFunc>& functions, const Target& target, bool schedule,
             const Lowering& lowering, const Records& records) {
            new (self) BuiltModule(build(functions, target, schedule, lowering, records));
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def_prop_ro("notes", &BuiltModule::notes)
      .def("load", [](const BuiltModule& self, const nb::callable& open) { return open(self.file().path()); })
      .def("save", [](const BuiltModule& self, const nb::bytes& path) { self.file().save(text_of(path)); })
      .def("code", [](const BuiltModule& self, Output output, bool has_tables) {
        return bytes_from([&] { return self.code(output, has_tables); });
      });

  module.def("link", [](const std::vector<nb::bytes>& files) {
    std::vector<std::string> objects;
    objects.reserve(files.size());
    for (const nb::bytes& file : files) objects.push_back(text_of(file));
    return bytes_from([&] { return link_shared_library(objects, true); });
  });

  module.def("assemble", [](const nb::bytes& llvm_ir) {
    const Unit unit{.llvm_imports = {text_of(llvm_ir)}};
    return bytes_from([&] { return compile_with_llvm(unit, parse_target("cpu"), Output::Object); });
  });

  module.def("vector_unit", [](const Target& target) {
    return nb::make_tuple(target.vector_bits, target.vector_registers);
  });
  module.def("vtcm_bytes", [](const Target& target) { return target.vtcm_bytes; });
  module.attr("LLVM_VERSION") = llvm_version();
  module.attr("interpreter") = nb::capsule(reinterpret_cast<void*>(run_stub));
}

}  // namespace tw::bindings
