// What a software pipeline is on every machine: the stages, their legality, and the copies of buffers.
#pragma once

#include "lower/rewriting.h"

namespace tw {

/// A loop with the annotations that `pipeline_loops` describes. Refuses stages that would change the answer.
class Pipeline {
 public:
  struct Step {
    Stmt stmt;
    int64_t stage;
    int64_t place;
    bool may_be_async;
    bool is_async = false;  ///< It goes on, and so uses its buffers, after its statement has ended.
  };

  explicit Pipeline(const For& pipelined);

  /// The buffers that both touch, and one writes.
  static std::vector<Buffer> conflicts(const Step& a, const Step& b);
  bool shares_outer_buffer(const Step& step) const;
  /// One for each stage from its first use to its last, and one more for a reader to go on in.
  int64_t copies_of(const Buffer& buffer) const;
  int64_t last_stage() const;

  /// Sends the steps to the copies of the loop's buffers, and returns the buffers that hold those, in the
  /// order of `own`.
  std::vector<Buffer> multiply_buffers();
  /// What `step` does in the turn that the loop's variable now counts.
  Stmt in_turn(const Step& step) const;
  /// The loop over `count` turns, from `first` on.
  For turns(const Expr& first, const Expr& count, const Stmt& turn) const;

  For loop;
  std::vector<Buffer> own;  ///< What the loop's body allocates.
  std::vector<Step> steps;

 private:
  void check(bool holds, const std::string& reason) const;
  std::vector<int64_t> numbers(std::string_view name) const;
  void check_dependences() const;

  NodeMap<Buffer, BufferPart> parts_;
};

/// Puts each statement of a pipeline in a loop of one turn, so that it stays one whatever it is lowered to.
Stmt keep_steps_whole(const Stmt& root);

/// Replaces each loop that is annotated as a pipeline, the inner ones first.
Stmt map_pipelines(const Stmt& root, const Analyzer& facts,
                   FunctionRef<Stmt(Pipeline&, const Analyzer&)> build);

}  // namespace tw
