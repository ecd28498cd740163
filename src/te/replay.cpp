// Carries out the record of a `StageSchedule` with the checked primitives of `Schedule`.
#include <algorithm>

#include "arith/analyzer.h"
#include "ir/visit.h"
#include "support/error.h"
#include "te/stage_schedule.h"

namespace tw {
namespace {

LoopMode mode_of(const Stage& stage, const Var& leaf) {
  const Stage::Marks* marks = stage.marks_of(leaf);
  return marks ? marks->mode : LoopMode::Serial;
}

/// A temporary belongs to the thread, or else to the block of threads, inside whose loop it is computed.
Scope scope_of(const Stage& stage) {
  if (stage.scope) return *stage.scope;
  Scope scope = Scope::Global;
  for (const Stage* inner = &stage; inner->parent; inner = inner->parent.get()) {
    for (const Var& leaf : inner->parent->leaves()) {
      const LoopMode mode = mode_of(*inner->parent, leaf);
      if (is_bound(mode) && !is_block_axis(mode)) return Scope::Local;
      if (is_block_axis(mode)) scope = Scope::Shared;
      if (leaf.same_as(inner->parent_axis)) break;
    }
  }
  return scope;
}

/// Whether `var`, or an axis that came from it, is bound to threads.
bool reaches_threads(const Stage& stage, const Var& var) {
  return is_bound(mode_of(stage, var)) || std::ranges::any_of(stage.steps(), [&](const Stage::Step& step) {
           const auto* split = std::get_if<Stage::Split>(&step);
           const auto* fuse = std::get_if<Stage::Fuse>(&step);
           return (split && split->whole.same_as(var) &&
                   (reaches_threads(stage, split->outer) || reaches_threads(stage, split->inner))) ||
                  (fuse && contains(fuse->parts, var) && reaches_threads(stage, fuse->fused));
         });
}

/// One stage, and the loops that stand for its axes.
class StageReplay {
 public:
  StageReplay(Schedule& sch, const Stage& stage, BlockName block, Var step, ReplayHistory* history)
      : sch_(sch), stage_(stage), block_(std::move(block)), step_(std::move(step)), history_(history) {}

  const Stage& stage() const { return stage_; }

  void inline_it() {
    sch_.compute_inline(block_);
    log("compute_inline", {});
  }

  /// Moves the block to its place, and gives it its loops. The consumers have theirs.
  void shape(const StageReplay* parent) {
    if (parent) {
      parent->stage_.position_of("compute_at", stage_.parent_axis);
      if (parent->stage_.is_inlined)
        stage_.refuse("compute_at", fmt::format("{} is inlined, and has no loops", parent->stage_.name()));
      if (!parent->loops_.contains(stage_.parent_axis))
        stage_.refuse("compute_at", fmt::format("{} runs before this stage", parent->stage_.name()));
      const Var& loop = parent->loops_.at(stage_.parent_axis);
      if (!loop.same_as(step_)) sch_.compute_at(block_, loop, true);
      log("compute_at", {stage_.parent_axis});
    }
    find_loops();
    for (const Stage::Step& step : stage_.steps()) std::visit([&](const auto& known) { apply(known); }, step);
    for_each_marked([&](const Var& loop, const Stage::Marks& marks) {
      if (!is_bound(marks.mode)) return;
      sch_.bind(loop, marks.mode, marks.if_unknown);
      log("bind", {loop});
    });
  }

  /// All the blocks are in their places.
  void finish(FunctionRef<Buffer(const Tensor&)> buffer_for) {
    bool keeps_init = false;
    for_each_marked([&](const Var& loop, const Stage::Marks& marks) {
      if (marks.mode == LoopMode::Parallel) sch_.parallel(loop, marks.if_unknown), log("parallel", {loop});
      if (marks.mode == LoopMode::Vectorized)
        sch_.vectorize(loop, marks.if_unknown), log("vectorize", {loop});
      if (marks.mode == LoopMode::Unrolled) sch_.unroll(loop), log("unroll", {loop});
      keeps_init = keeps_init || marks.intrinsic;
    });
    if (!keeps_init) hoist_init();
    for_each_marked([&](const Var& loop, const Stage::Marks& marks) {
      for (const Annotation& annotation : marks.annotations) sch_.annotate(loop, annotation);
      for (const auto& [tensor, distance] : marks.prefetches)
        sch_.prefetch_ahead(loop, buffer_for(tensor), distance);
      if (!marks.annotations.empty() || !marks.prefetches.empty())
        log(marks.annotations.empty() ? "prefetch" : "pragma", {loop});
      if (marks.intrinsic) sch_.tensorize(loop, *marks.intrinsic), log("tensorize", {loop});
    });
  }

 private:
  void log(std::string_view primitive, const std::vector<Var>& axes) const {
    if (!history_) return;
    std::string names;
    for (const Var& axis : axes) names += (names.empty() ? "" : ", ") + axis.name();
    history_->emplace_back(fmt::format("s[{}].{}({})", stage_.name(), primitive, names), sch_.result());
  }

  void for_each_marked(FunctionRef<void(const Var&, const Stage::Marks&)> visit) const {
    for (const Var& leaf : stage_.leaves()) {
      if (const Stage::Marks* marks = stage_.marks_of(leaf)) visit(loop_of(leaf), *marks);
    }
  }

  const Var& loop_of(const Var& axis) const {
    if (!loops_.contains(axis))
      stage_.refuse("schedule", fmt::format("`{}` has no loop, since the reduction is empty", axis.name()));
    return loops_.at(axis);
  }

  std::vector<Var> loops_of(const std::vector<Var>& axes) const {
    std::vector<Var> loops;
    for (const Var& axis : axes) loops.push_back(loop_of(axis));
    return loops;
  }

  void find_loops() {
    if (stage_.operation().kind == OperationKind::Scan) loops_[stage_.axes()[0]] = step_;
    if (block_.empty()) return;
    const std::vector<Var> loops = sch_.get_loops(block_);
    const size_t count = sch_.get(block_).axes.size();
    for (size_t i = 0; i < count; ++i) loops_[stage_.axes()[i]] = loops[loops.size() - count + i];
  }

  void apply(const Stage::Split& split) {
    const Var loop = loop_of(split.whole);
    // A part is no longer than the whole, unless it says how many threads there are.
    const auto extent = const_int(sch_.get(loop).extent);
    const auto fitted = [&](const Expr& given, const Var& part) {
      return given && extent > 0 && const_int(given) > extent && !reaches_threads(stage_, part)
                 ? Expr(*extent)
                 : given;
    };
    sch_.split(loop, {fitted(split.parts, split.outer), fitted(split.factor, split.inner)},
               {split.outer, split.inner});
    loops_[split.outer] = split.outer;
    loops_[split.inner] = split.inner;
    log("split", {split.whole});
  }

  void apply(const Stage::Fuse& fuse) {
    if (!fuse.parts.empty()) {
      loops_[fuse.fused] = sch_.fuse(loops_of(fuse.parts), fuse.fused);
      return log("fuse", fuse.parts);
    }
    const auto is_own = [&](const Var& loop) {
      return std::ranges::any_of(loops_, [&](const auto& entry) { return entry.second.same_as(loop); });
    };
    const std::vector<Var> around = sch_.get_loops(block_);
    const auto outermost = std::ranges::find_if(around, is_own);
    loops_[fuse.fused] =
        outermost == around.end() ? sch_.add_unit_loop(block_) : sch_.add_unit_loop(*outermost);
  }

  void apply(const Stage::Reorder& reorder) {
    sch_.reorder(loops_of(reorder.order));
    log("reorder", reorder.order);
  }

  /// A reduction starts its elements just outside its first loop, unless threads share it out.
  void hoist_init() {
    if (block_.empty() || !sch_.get(block_).init) return;
    Var first;
    for (const Var& leaf : stage_.leaves()) {
      const StageAxis& axis = stage_.axis(leaf);
      if (axis.is_reduce && (axis.is_spatial || is_bound(mode_of(stage_, leaf)))) return;
      if (axis.is_reduce && !first) first = loop_of(leaf);
    }
    // An update of a scan reads the buffer that it writes, so its init stays where it is.
    const bool updates_scan =
        step_ && uses(statements_of(sch_.get(block_).init)[0].as<Store>()->indices[0], step_);
    if (!updates_scan) sch_.decompose_reduction(block_, first);
  }

  Schedule& sch_;
  const Stage& stage_;
  BlockName block_;
  Var step_;
  ReplayHistory* history_;
  NodeMap<Var, Var> loops_;
};

}  // namespace

PrimFunc StageSchedule::to_prim_func(std::string name, std::vector<Node> arguments,
                                     NodeMap<Buffer, Buffer> binds, ReplayHistory* history) const {
  Blueprint blueprint{std::move(name), std::move(arguments), std::move(binds)};
  for (const auto& [identity, output] : outputs_)
    blueprint.origins[identity] = identity_of(output.stage->origins()[output.position]);
  for (const auto& stage : stages_) {
    blueprint.stages.push_back(stage->outputs()[0]);
    for (const Tensor& origin : stage->origins()) {
      BufferInfo& layout = blueprint.layouts[identity_of(origin)] = *origin;
      layout.scope = scope_of(*stage);
      layout.stride_rules = stage->stride_rules;
      layout.is_double_buffered = stage->is_double_buffered;
    }
  }
  const Assembly assembly = assemble(blueprint);
  Schedule sch(close_over(assembly.func, blueprint));
  if (history) history->emplace_back("", sch.result());

  std::vector<StageReplay> replays;  // Consumers first.
  for (size_t i = stages_.size(); i-- > 0;)
    replays.emplace_back(sch, *stages_[i], assembly.blocks[i], assembly.steps[i], history);
  const auto for_each_stage = [&](bool is_inlined, FunctionRef<void(StageReplay&)> act) {
    for (StageReplay& replay : replays) {
      try {
        if (replay.stage().is_inlined == is_inlined) act(replay);
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::Schedule || std::string_view(error.what()).starts_with("s[")) throw;
        fail(ErrorKind::Schedule, "s[{}].{}", replay.stage().name(), error.what());
      }
    }
  };
  for_each_stage(true, [](StageReplay& replay) { replay.inline_it(); });
  for_each_stage(false, [&](StageReplay& replay) {
    const Stage* parent = replay.stage().parent.get();
    const auto found =
        std::ranges::find_if(replays, [&](const StageReplay& other) { return &other.stage() == parent; });
    if (parent && found == replays.end())
      replay.stage().refuse("compute_at", "the other stage belongs to another schedule");
    replay.shape(parent ? &*found : nullptr);
  });
  for_each_stage(false, [&](StageReplay& replay) {
    replay.finish([&](const Tensor& tensor) {
      const auto found = assembly.buffers.find(origin_of(tensor));
      if (found == assembly.buffers.end())
        replay.stage().refuse("prefetch", fmt::format("{} has no memory of its own", tensor.name()));
      return found->second;
    });
  });
  return sch.result();
}

}  // namespace tw
