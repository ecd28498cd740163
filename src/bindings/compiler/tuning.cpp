// What the tuner and the profiler ask of the compiler.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/bytes.h"
#include "bindings/compiler/bind.h"
#include "bindings/compiler/casters.h"
#include "codegen/backend.h"
#include "codegen/files.h"
#include "driver/build.h"
#include "driver/compile.h"
#include "optimize/kernel_bytes.h"
#include "optimize/parallel.h"

namespace tw::bindings {
namespace {

void bind_job(nb::module_& module) {
  nb::class_<KernelJob>(module, "KernelJob")
      .def("__init__", [](KernelJob* self, const PrimFunc& func,
                          const Target& target) { new (self) KernelJob{{func}, func.name, target}; })
      .def_ro("name", &KernelJob::symbol)
      .def_prop_ro("key", [](const KernelJob& self) { return self.source.key(); })
      .def("__getstate__",
           [](const KernelJob& self) {
             const std::string bytes = pack(self);
             TW_ASSERT(!bytes.empty());
             return to_bytes(bytes);
           })
      .def("__setstate__",
           [](KernelJob* self, const nb::bytes& bytes) { new (self) KernelJob(unpack_job(view_of(bytes))); })
      .def("choices",
           [](const KernelJob& self, const Decisions& decisions) {
             nb::list choices;
             for (const auto& [name, options, usual, taken, saves] :
                  self.source.schedule(self.target, decisions).choices)
               choices.append(nb::make_tuple(name, options, usual, taken, saves == Saves::Waiting));
             return choices;
           })
      .def("build",
           [](KernelJob job, Decisions decisions) {
             job.record = std::move(decisions);
             return bytes_from([&] {
               const BuiltKernel built = job.build();
               if (!built.notes.empty() && built.notes.back().starts_with(kSkippedRecord))
                 fail(ErrorKind::Schedule, "{}", built.notes.back().substr(kSkippedRecord.size()));
               return pack(built);
             });
           })
      .def("build_module", [](const KernelJob& self, const Decisions& decisions) {
        return bytes_from([&] {
          const BuiltModule built(
              prepare_functions({self.source.func}, self.target, true, {{self.source.key(), decisions}}),
              self.target);
          return read_file(built.file().path());
        });
      });
}

/// For each kernel, assembly; or source, for a target whose compiler is not ours.
nb::list code_of_kernels(const Executable& executable, const Target& target) {
  const Output output = target.kind == TargetKind::Llvm ? Output::Assembly : Output::CSource;
  std::vector<std::string> texts(executable.kernels.size());
  if (target.kind != TargetKind::Interp) {
    const nb::gil_scoped_release released;
    run_in_parallel(std::ssize(texts),
                    [&](int64_t n) { texts[n] = generate(executable.kernels[n], target, output); });
  }
  nb::list all;
  for (const std::string& text : texts) all.append(to_bytes(text));
  return all;
}

}  // namespace

void bind_tuning(nb::module_& module) {
  bind_job(module);
  nb::class_<Trial>(module, "Trial")
      .def_prop_ro("job", &Trial::job, nb::rv_policy::copy)
      .def_prop_ro("shapes", &Trial::shapes)
      .def("assemble", [](const Trial& self, const nb::bytes& candidate) {
        const std::string_view bytes = view_of(candidate);
        return bytes_from([&] {
          return read_file(self.assemble(bytes.empty() ? self.usual() : unpack_kernel(bytes)).path());
        });
      });
  nb::class_<Guide>(module, "Guide")
      .def(nb::init<Records, std::optional<ExampleShapes>, bool>(), nb::arg(), nb::arg().none(), nb::arg());
  module.def("take_trials", [](Executable& executable) { return std::exchange(executable.trials, {}); });
  module.def("code_of_kernels", code_of_kernels);
  module.def("target_text", [](const Target& target) { return to_string(target); });
  module.attr("SKIPPED_RECORD") = std::string(kSkippedRecord);
}

}  // namespace tw::bindings
