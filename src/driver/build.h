// From functions to an artifact whose kernels a user calls by name.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "codegen/backend.h"
#include "optimize/kernel_job.h"

namespace tw {

/// A user's own way to lower a function, which runs ahead of the usual one. It also gives notes.
using Lowering = std::function<std::pair<PrimFunc, std::vector<std::string>>(const PrimFunc&)>;

/// A function that is ready for the back end, and how it is called.
struct PreparedFunction {
  ScheduledKernel kernel;
  PublicFunction signature;
};

/// Checks the functions. With `schedule`, the rules schedule each that has no schedule yet.
std::vector<PreparedFunction> prepare_functions(const std::vector<PrimFunc>& functions, const Target& target,
                                                bool schedule, const Records& records = {},
                                                const Lowering& lowering = {});

class BuiltModule {
 public:
  /// The first function is the entry.
  BuiltModule(std::vector<PreparedFunction> functions, Target target);

  /// Made on demand, so that a module that is kept holds no file descriptor.
  ArtifactFile file() const { return assemble(library_); }
  /// A line for each thing that was not done as asked, or was left scalar.
  const std::vector<std::string>& notes() const { return notes_; }

  /// With `has_tables`, the code carries the signatures, so that any library linked from it can be loaded.
  std::string code(Output output, bool has_tables) const;

 private:
  ArtifactFile assemble(KernelLibrary library) const;

  Target target_;
  Unit unit_{.is_hand_written = true};
  std::vector<std::string> symbols_;
  std::vector<PublicFunction> signatures_;
  std::vector<std::string> notes_;
  KernelLibrary library_;
};

}  // namespace tw
