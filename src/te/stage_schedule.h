// A schedule in the style of tensor expressions: a `Stage` for each operation.
#pragma once

#include "te/assemble.h"
#include "te/stage.h"

namespace tw {

/// Each step of a replay, as a user would write it, and the function after it. The first has no text.
using ReplayHistory = std::vector<std::pair<std::string, PrimFunc>>;

class StageSchedule {
 public:
  explicit StageSchedule(const std::vector<Tensor>& results);

  /// Each after those that it reads. Placeholders have stages too.
  const std::vector<std::shared_ptr<Stage>>& stages() const { return stages_; }
  /// The stage of a tensor, in any of its definitions.
  const std::shared_ptr<Stage>& stage_of(const Tensor& tensor) const;

  // These three change the operations at once, and return the outputs of the new one.

  /// Makes `readers` read a copy of `tensor`.
  Tensor cache_read(const Tensor& tensor, const Scope& scope, const std::vector<Tensor>& readers);
  /// Moves the formula to a new operation, whose dimensions are the spatial loops that the stage has now. The
  /// old one copies from that.
  std::vector<Tensor> cache_write(const Tensor& tensor, const Scope& scope);
  /// Makes a new operation with a partial result for each value of the reduction's loop `leaf`, along the
  /// dimension `factor_axis`. The old one folds those.
  std::vector<Tensor> rfactor(const Tensor& tensor, const Var& leaf, int64_t factor_axis);

  /// Makes a block for each stage, and replays the record through the checked primitives of `Schedule`.
  PrimFunc to_prim_func(std::string name, std::vector<Node> arguments, NodeMap<Buffer, Buffer> binds,
                        ReplayHistory* history = nullptr) const;

 private:
  struct Output {
    std::shared_ptr<Stage> stage;
    size_t position;
  };

  const Output& output_for(const Tensor& tensor) const;
  /// The identity of the tensor as it was first defined.
  const Buffer& origin_of(const Tensor& tensor) const;
  Stage& insert(size_t position, const Tensor& output);
  size_t position_of(const Stage& stage) const;
  void redefine(const Tensor& tensor, const std::vector<Tensor>& outputs, bool keeps_axes);

  std::vector<std::shared_ptr<Stage>> stages_;
  NodeMap<Buffer, Output> outputs_;  ///< By identity.
};

/// The intrinsic whose description is the compute of `output`. `views` are for its operands, and then its
/// outputs.
TensorIntrinsic describe_intrinsic(std::string name, const Tensor& output, std::vector<Buffer> views);

}  // namespace tw
