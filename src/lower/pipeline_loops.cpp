#include "lower/pipeline_loops.h"

#include <algorithm>

#include "ir/builders.h"
#include "ir/printer.h"
#include "ir/visit.h"
#include "lower/passes.h"
#include "lower/pipeline.h"
#include "runtime/core/copies.h"

namespace tw {
namespace {

using runtime::CopyCall;
using Step = Pipeline::Step;

constexpr int64_t kQueues = 8;

Stmt copy_call(CopyCall call, std::vector<Expr> args) {
  return Evaluate{Extern{kInt32, ExternKind::Packed, name_of(call), std::move(args)}};
}

/// A nest that only copies, with its inner loops as one DMA each; null if no run of it is contiguous.
Stmt as_dma(const Stmt& nest, int64_t queue) {
  std::vector<For> loops;
  Stmt inner = nest;
  for (; inner.as<For>(); inner = loops.back().body) loops.push_back(*inner.as<For>());
  const auto* store = inner.as<Store>();
  const auto* load = store ? store->value.as<Load>() : nullptr;
  if (!load || store->value.dtype().is_vector() || load->mask || store->mask ||
      load->buffer.same_as(store->buffer) || reads_memory(load->indices[0]) ||
      reads_memory(store->indices[0])) {
    return {};
  }
  Expr to = store->indices[0];
  Expr from = load->indices[0];
  int64_t run = 1;
  for (; !loops.empty() && const_int(loops.back().extent) > 0; loops.pop_back()) {
    const Var& var = loops.back().var;
    const auto start = [&](const Expr& index) { return simplify(substitute(index, {{var, 0}})); };
    const auto follows = [&](const Expr& index) { return can_prove(index == start(index) + var * run); };
    if (!follows(to) || !follows(from)) break;
    to = start(to);
    from = start(from);
    run *= *const_int(loops.back().extent);
  }
  if (run == 1) return {};
  Stmt result = copy_call(CopyCall::Start, {queue, Address{store->buffer, to, run, Permission::Write},
                                            Address{load->buffer, from, run, Permission::Read},
                                            run * store->buffer->dtype.bytes(), 0});
  for (size_t n = loops.size(); n-- > 0;)
    result = For{loops[n].var, loops[n].extent, LoopMode::Serial, result};
  return result;
}

/// A step needs the DMA of its own iteration if that comes earlier in the body, and otherwise the one that
/// last used the same copy of a buffer. Those that were started since may go on.
Stmt wait_for(const Pipeline& pipeline, const Step& dma, int64_t queue, const Step& step) {
  int64_t in_flight = INT64_MAX;
  for (const Buffer& buffer : Pipeline::conflicts(dma, step)) {
    const int64_t turns = (&dma < &step ? 0 : pipeline.copies_of(buffer)) + step.stage - dma.stage;
    in_flight = std::min(in_flight, turns - (dma.place > step.place ? 1 : 0));
  }
  return in_flight == INT64_MAX ? Stmt() : copy_call(CopyCall::Wait, {queue, in_flight});
}

Stmt build(Pipeline& pipeline, const Analyzer& facts, std::vector<std::string>& notes) {
  const For& loop = pipeline.loop;
  std::vector<const Step*> dmas;  // Each has a queue, and starts one group in each turn.
  for (Step& step : pipeline.steps) {
    if (!step.may_be_async) continue;
    const Stmt dma =
        std::ssize(dmas) < kQueues && !pipeline.shares_outer_buffer(step)
            ? as_dma(simplify_statements(step.stmt, facts.with(loop.var, loop.extent)), std::ssize(dmas))
            : Stmt();
    if (!dma) {
      add_note(notes,
               fmt::format(
                   "a statement of stage {} of `{}` stays synchronous, since it is no plain copy of its own",
                   step.stage, loop.var));
      continue;
    }
    std::tie(step.stmt, step.is_async) = std::pair(dma, true);
    dmas.push_back(&step);
  }

  Allocate result{pipeline.multiply_buffers()};
  std::vector<Stmt> turn(pipeline.steps.size());
  for (const Step& step : pipeline.steps) {
    Stmt waits;
    Stmt action = pipeline.in_turn(step);
    for (int64_t queue = 0; queue < std::ssize(dmas); ++queue) {
      if (dmas[queue] == &step) {
        action =
            seq({copy_call(CopyCall::StartGroup, {queue}), action, copy_call(CopyCall::EndGroup, {queue})});
      } else {
        waits = seq({waits, wait_for(pipeline, *dmas[queue], queue, step)});
      }
    }
    turn[step.place] = seq({waits, action});
  }
  result.body = pipeline.turns(0, loop.extent + pipeline.last_stage(), seq(turn));
  for (int64_t queue = 0; queue < std::ssize(dmas); ++queue)
    result.body = seq({result.body, copy_call(CopyCall::Wait, {queue, 0})});
  return unless_empty(result);
}

}  // namespace

Stmt pipeline_loops(const Stmt& root, std::vector<std::string>& notes) {
  return map_pipelines(
      root, {}, [&](Pipeline& pipeline, const Analyzer& facts) { return build(pipeline, facts, notes); });
}

}  // namespace tw
