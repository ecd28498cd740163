// Runs a host program.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "runtime/core/artifact_view.h"
#include "runtime/core/failure.h"
#include "runtime/core/memory.h"
#include "runtime/core/offload.h"

namespace tw::runtime {

/// What a run needs from the platform.
struct Platform {
  const TwEnv* env;           ///< Reports errors to the run's Failure.
  const TwFunction* kernels;  ///< One for each of the artifact's symbols.
  /// Points `output.shape` and `output.data` at new memory, for `output.ndim` sizes and for `bytes`.
  bool (*allocate_output)(TwTensor& output, int64_t bytes);
  /// If not null, hears of each Call as it ends.
  void (*after_call)(void* observer, const format::Instruction& call);
  void* observer;
  void (*before_call)(void* observer);  ///< May be null too.
  Offload* offload;          ///< If not null, it has all the tensors, and stands in for `env` and `kernels`.
  bool (*is_interrupted)();  ///< If not null, is asked before each Call and Jump.
};

/// The state of one run at a time. After the first run at a given shape, it allocates only outputs.
class Interpreter {
 public:
  Interpreter(const ArtifactView& artifact, Allocator allocator);

  /// Checks the inputs and runs one entry of the program. `outputs` start zeroed, and are the caller's to
  /// free even after a failure.
  bool run(const Platform& platform, size_t entry, const TwTensor* inputs, TwTensor* outputs,
           Failure& failure);
  /// Runs an entry that has no outputs, as a kernel is called. Each input has one dimension, and is either
  /// the address or, in that dimension, the integer that its argument holds.
  bool call(const Platform& platform, size_t entry, Table<TwValue> args, Failure& failure);

 private:
  class Run;

  const ArtifactView& artifact_;
  size_t max_arguments_ = 0;
  size_t arena_count_ = 0;
  Arena frame_;  // Registers, arguments and the like.
  Arenas arenas_;
};

}  // namespace tw::runtime
