#pragma once

#include "codegen/artifact/artifact.h"
#include "optimize/compile_kernels.h"
#include "optimize/kernel_cost.h"

namespace tw {

/// One kernel of a model as a model of its own, with the real weights, so that the tuner can run candidates
/// for it on any device. An input that serves as subscripts has "index" in its name.
class Trial {
 public:
  /// Whether the kernel has choices, and sizes that are known.
  static bool suits(const CompiledKernel& kernel, const ExampleSizes& sizes);

  Trial(const CompiledKernel& kernel, const Target& target, const ExampleSizes& sizes);

  const KernelJob& job() const { return job_; }
  const BuiltKernel& usual() const { return usual_; }
  /// The model takes symbolic dimensions from an empty input, which must have the shape given here.
  const ExampleShapes& shapes() const { return shapes_; }
  /// The model around a result of `job`.
  ArtifactFile assemble(BuiltKernel candidate) const;

 private:
  KernelJob job_;
  BuiltKernel usual_;
  std::vector<GraphFunction> functions_{{"main"}};
  ValueId subject_;
  ExampleShapes shapes_;
};

}  // namespace tw
