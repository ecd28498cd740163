#include "optimize/given_kernel.h"

#include <algorithm>

#include "ir/visit.h"
#include "lower/passes.h"
#include "lower/threads_on_cpu.h"
#include "schedule/schedule.h"

namespace tw {
namespace {

/// Whether someone has said how a loop is carried out.
bool has_schedule(const PrimFunc& func) {
  bool found = false;
  for_each_stmt(func.body, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    found = found || stmt.as<Tensorized>() ||
            (loop && (loop->mode != LoopMode::Serial || !loop->annotations.empty()));
  });
  return found;
}

/// Checks the loops that a user has marked, and turns a GPU's threads into plain loops. Threads may conflict
/// across a barrier, so the check comes between the two steps.
PrimFunc checked_for_cpu(PrimFunc func) {
  func.body = split_at_barriers(func.body);
  if (has_schedule(func)) func.body = sink_allocations(func.body);
  refuse_conflicts(func);
  func.body = unbind_threads(func.body);
  return func;
}

}  // namespace

ScheduledKernel prepare_given_kernel(const PrimFunc& func, const Target& target, bool schedule,
                                     const Decisions& decisions) {
  ScheduledKernel as_given{checked_for_cpu(func), std::vector<IndexMap>(func.buffers.size())};
  if (target.is_gpu()) as_given.func.body = give_memory_to_threads(func.body);
  if (!schedule || has_schedule(func)) return as_given;
  const auto is_laid_out = [](const Buffer& buffer) {
    return !buffer->strides.empty() || buffer->elem_offset;
  };
  if (!has_effects(func.body) && std::ranges::none_of(func.buffers, is_laid_out))
    return autoschedule(as_given.func, target, std::vector<Storage>(func.buffers.size()), decisions);
  as_given.notes.emplace_back("the kernel is left scalar, since it makes calls or has strided arguments");
  return as_given;
}

}  // namespace tw
