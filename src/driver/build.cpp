#include "driver/build.h"

#include <algorithm>
#include <set>

#include "codegen/source/names.h"
#include "driver/signature.h"
#include "ir/verify.h"
#include "optimize/given_kernel.h"
#include "support/error.h"

namespace tw {

std::vector<PreparedFunction> prepare_functions(const std::vector<PrimFunc>& functions, const Target& target,
                                                bool schedule, const Records& records,
                                                const Lowering& lowering) {
  require(!functions.empty(), "there is no function to build");
  std::set<std::string> names;
  std::vector<PreparedFunction> prepared;
  for (const PrimFunc& func : functions) {
    require(!func.name.empty() && func.name.find('\0') == std::string::npos,
            "{:?} cannot be a function's name", func.name);
    require(names.insert(func.name).second, "two functions are named {:?}", func.name);
    verify(func);

    const KernelSource source{func};
    ScheduledKernel kernel = schedule ? source.follow(target, source.decisions_in(records))
                                      : prepare_given_kernel(func, target, false);
    if (lowering) {
      auto [lowered, notes] = lowering(kernel.func);
      kernel.func = std::move(lowered);
      kernel.notes.insert(kernel.notes.end(), notes.begin(), notes.end());
    }
    prepared.push_back({kernel, signature_of(lowering ? kernel.func : func)});
  }
  return prepared;
}

BuiltModule::BuiltModule(std::vector<PreparedFunction> functions, Target target)
    : target_(std::move(target)) {
  codegen::Names symbols;
  for (auto& [kernel, signature] : functions) {
    signature.kernel = symbols_.size();
    add_function(unit_, kernel.func, symbols_.emplace_back(symbols.fresh(signature.name) + "kernel"), target_,
                 kernel.notes);
    for (const std::string& note : kernel.notes) notes_.push_back(signature.name + ": " + note);
    signatures_.push_back(std::move(signature));
  }
  library_ = link_kernels({generate(unit_, target_, Output::Object)}, target_, unit_.reaches_outside());
}

ArtifactFile BuiltModule::assemble(KernelLibrary library) const {
  Artifact artifact;
  artifact.variants.push_back(std::move(library));
  artifact.kernels = symbols_;
  artifact.functions = signatures_;
  return ArtifactFile(std::move(artifact));
}

std::string BuiltModule::code(Output output, bool has_tables) const {
  if (target_.is_gpu() && output == Output::Object)
    fail(ErrorKind::Unsupported, "a GPU's kernels make no object file; export them as a library");
  Unit unit = unit_;
  unit.data_symbol = unit.functions.front().name + "_tables";
  if (has_tables) unit.data = assemble(describe_library({}, target_)).embedded();
  return generate(unit, target_, output);
}

}  // namespace tw
