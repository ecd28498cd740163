#include <algorithm>

#include "arith/dependence.h"
#include "lower/gpu/instructions.h"
#include "lower/gpu/passes.h"
#include "lower/passes.h"
#include "lower/pipeline.h"
#include "schedule/nests.h"

namespace tw {
namespace {

using Step = Pipeline::Step;

/// The sums of a step that only multiplies on a warp group's tensor cores, in every turn; or null.
Buffer sums_of_wgmma(const Pipeline& pipeline, const Step& step) {
  const std::vector<Buffer> written = shared_buffers_written(step.stmt);
  const auto is_private = [](const Buffer& buffer) { return buffer->scope.rank == ScopeRank::Local; };
  // Or else the sums could not stay in their registers.
  const bool is_straight = !any_stmt(step.stmt, [](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    return stmt.as<If>() || (loop && loop->mode != LoopMode::Unrolled && !is_const(loop->extent, 1));
  });
  const bool suits = uses_instruction(step.stmt, Instruction::Wgmma) && is_straight && written.size() == 1 &&
                     std::ranges::all_of(buffers_written(step.stmt), is_private) &&
                     !contains(pipeline.own, written[0]) && !pipeline.shares_outer_buffer(step);
  return suits ? written[0] : Buffer();
}

Stmt leave_one_under_way(const Stmt& stmt) {
  return rewrite_exprs(stmt, [](const Expr& expr) {
    if (as_instruction(expr) != Instruction::WgmmaWait) return expr;
    return instruction_value(Instruction::WgmmaWait, expr.dtype(), {expr.as<Extern>()->args[0], 1});
  });
}

/// Copies end in any order, so a thread must not write one element with two values.
bool writes_once(const Stmt& step, const Buffer& buffer, const Analyzer& facts) {
  const std::vector<Access> writes = collect_accesses(step, facts, {buffer});
  std::vector<Var> repeats;
  for_each_stmt(step, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    if (loop && !is_const(loop->extent, 1) && !find_annotation(loop->annotations, fill_annotation().key))
      repeats.push_back(loop->var);
  });
  return writes.size() == 1 && buffers_written(step).size() == 1 && !holds_any(step, NodeKind::While) &&
         (repeats.empty() || may_differ(writes[0], writes[0], repeats).empty());
}

/// An intrinsic that copies waits for its copy.
Stmt without_waits(const Stmt& stmt) {
  return rewrite_bottom_up(stmt, [](const Stmt& inner) {
    const auto instruction =
        inner.as<Evaluate>() ? as_instruction(inner.as<Evaluate>()->value) : std::nullopt;
    return instruction == Instruction::EndCopyGroup || instruction == Instruction::AwaitCopies ? Stmt()
                                                                                               : inner;
  });
}

class Builder {
 public:
  Builder(const Stmt& kernel, const Target& target) : target_(target) {
    for (Stmt stmt = kernel; stmt.as<For>() && is_bound(stmt.as<For>()->mode); stmt = launch_.back().body)
      launch_.push_back(*stmt.as<For>());
  }

  Stmt build(Pipeline& pipeline, const Analyzer& facts) {
    const For& loop = pipeline.loop;
    Stmt last_waits;
    for (Step& step : pipeline.steps) {
      step.stmt = simplify_statements(step.stmt, facts.with(loop.var, loop.extent));
      const Buffer sums = step.may_be_async ? sums_of_wgmma(pipeline, step) : Buffer();
      if (!sums) continue;
      std::tie(step.stmt, step.is_async) = std::pair(leave_one_under_way(step.stmt), true);
      last_waits =
          seq({last_waits, instruction_call(Instruction::WgmmaWait, {Address{sums, 0, sums->shape[0]}, 0})});
    }

    Allocate result{pipeline.multiply_buffers()};
    bool is_staged = false;
    int64_t least_lead = INT64_MAX;  // Of a copy that may be asynchronous, over its first reader.
    for (size_t n = 0; n < pipeline.own.size(); ++n) {
      const auto [writer, lead] = filler_of(pipeline, pipeline.own[n]);
      if (!writer) continue;
      is_staged = true;
      staged.ordered.push_back(result.buffers[n]);
      if (!writer->may_be_async || !target_.has("async_copies") ||
          !writes_once(writer->stmt, pipeline.own[n], facts.with(loop.var, loop.extent)))
        continue;
      staged.awaited.push_back(result.buffers[n]);
      least_lead = std::min(least_lead, lead);
      writer->stmt = without_waits(writer->stmt);
    }

    std::vector<Stmt> steps(pipeline.steps.size());
    for (const Step& step : pipeline.steps) steps[step.place] = pipeline.in_turn(step);
    Stmt turn = seq({is_staged ? Stmt(Barrier{}) : Stmt(), seq(steps)});
    if (least_lead != INT64_MAX) {
      turn = seq({instruction_call(Instruction::AwaitCopies, {least_lead - 1}), turn,
                  instruction_call(Instruction::EndCopyGroup, {})});
    }
    // The first turns stand apart, so that no branch is left around what the tensor cores have under way.
    For filling = pipeline.turns(0, pipeline.last_stage(), turn);
    filling.mode = LoopMode::Unrolled;
    result.body = seq({filling, pipeline.turns(pipeline.last_stage(), loop.extent, turn), last_waits});
    return unless_empty(result);
  }

  StagedBuffers staged;

 private:
  /// The step that fills a shared buffer, and how many turns later the first step reads it; if the barrier
  /// between turns is all that it needs.
  std::pair<Step*, int64_t> filler_of(Pipeline& pipeline, const Buffer& buffer) const {
    Step* writer = nullptr;
    int64_t first_reader = INT64_MAX;
    for (Step& step : pipeline.steps) {
      if (contains(buffers_read(step.stmt), buffer)) first_reader = std::min(first_reader, step.stage);
      if (contains(buffers_written(step.stmt), buffer) && std::exchange(writer, &step)) return {};
    }
    if (buffer->scope.rank != ScopeRank::Shared || !writer || first_reader == INT64_MAX ||
        first_reader <= writer->stage ||
        holds_any(insert_barriers(wrap(launch_, writer->stmt), ScopeRank::Shared), NodeKind::Barrier))
      return {};
    return {writer, first_reader - writer->stage};
  }

  const Target& target_;
  std::vector<For> launch_;
};

}  // namespace

std::pair<Stmt, StagedBuffers> pipeline_threads(const Stmt& kernel, const Analyzer& facts,
                                                const Target& target) {
  Builder builder(kernel, target);
  const Stmt result = map_pipelines(kernel, facts, [&](Pipeline& pipeline, const Analyzer& inside) {
    return builder.build(pipeline, inside);
  });
  return {result, builder.staged};
}

}  // namespace tw
