// The compilation of one kernel, as a function from values to values, so that a cache can keep its result and
// another machine can do it.
#pragma once

#include "autoschedule/autoschedule.h"
#include "codegen/unit.h"

namespace tw {

/// What tuning has decided for the kernels of one target, by their keys.
using Records = std::map<std::string, Decisions>;

/// Starts the note of a kernel whose record no longer applies.
inline constexpr std::string_view kSkippedRecord = "its tuning record is skipped, since ";

/// All that the code of a kernel depends on, apart from the target.
struct KernelSource {
  PrimFunc func;
  std::vector<Storage> storage;  ///< Empty for a kernel that a user gave.

  bool operator==(const KernelSource& other) const;
  /// The same in every process and on every machine.
  std::string key() const;
  /// Its entry in `records`, or none.
  Decisions decisions_in(const Records& records) const;
  /// Takes the options that are nearest to `decisions`.
  ScheduledKernel schedule(const Target& target, const Decisions& decisions) const;
  /// Takes just what `record` says; or if that cannot be done, the rules' own choices, with a note.
  ScheduledKernel follow(const Target& target, const Decisions& record) const;
};

struct BuiltKernel {
  std::vector<IndexMap> layouts;  ///< Of its buffers.
  std::vector<Scope> scopes;
  std::string trace;
  std::vector<std::string> notes;
  std::vector<Choice> choices;
  Unit unit;
  std::string object;  ///< A relocatable ELF file.
};

struct KernelJob {
  KernelSource source;
  std::string symbol;
  Target target;
  Decisions record;

  BuiltKernel build() const;
};

}  // namespace tw
