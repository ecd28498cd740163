#pragma once

#include <string>
#include <string_view>

#include "codegen/artifact/artifact.h"
#include "driver/ahead_of_time.h"
#include "driver/trial.h"
#include "graph/graph.h"
#include "target/target.h"

namespace tw {

/// Is told the stage, and how many of how many steps of it are done. It is called on the compiling thread,
/// and may throw to stop the compilation.
using Progress = FunctionRef<void(std::string_view, int64_t, int64_t)>;

struct Executable {
  ArtifactFile file;
  std::string report;         ///< JSON, which the file holds too.
  Unit code;                  ///< All of it, lowered.
  std::string header;         ///< Of the C interface, if there is one.
  std::vector<Unit> kernels;  ///< The parts of `code`, in the report's order.
  std::vector<Trial> trials;
};

/// What the tuner and the profiler add to a compilation.
struct Guide {
  Records records;
  /// With these, the report gives the costs of a model with symbolic dimensions too.
  std::optional<ExampleShapes> example;
  bool wants_trials = false;  ///< They keep the weights alive as they were before packing.
};

struct CompileOptions {
  bool winograd = true;   ///< Whether convolutions may use Winograd's method.
  std::string interface;  ///< JSON for the report, from which an executor learns how to call the functions.
  std::optional<AheadOfTime> ahead_of_time;
  std::pair<int64_t, int64_t> weight_bits;  ///< For `quantize_weights`, or zeros.
  std::optional<DataType> precision;        ///< For `use_half_precision`.
  Guide guide;
};

/// Reads "fp16" or "bf16", or "fp32", which asks for nothing; or their longer names, in any letter case.
std::optional<DataType> parse_precision(std::string_view text);

/// The functions share their kernels and weights, and the first is the one that a loaded model runs. The same
/// graphs, target and options give the same bytes.
Executable compile(std::vector<GraphFunction> functions, const Target& target, const CompileOptions& options,
                   Progress progress);

}  // namespace tw
