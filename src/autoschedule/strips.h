// Stages that pass whole rows to each other, with a contraction among them: a depthwise convolution and the
// pointwise one after it, a product and its norm, or the steps of Winograd's method. What they pass stays in
// the cache if all of them run on one strip of rows before any starts on the next:
//
//   for strip:                            shared among threads
//     each stage, scheduled by its own rule, over the rows of the strip
#pragma once

#include "autoschedule/kernel.h"

namespace tw {

/// Symbolic sizes count as 1, since they are most often batches.
int64_t least_bytes(const Buffer& buffer);

/// Whether strips may pay for stages that pass on, and have weights of, so many bytes.
bool repays_strips(int64_t passed, int64_t weights, const Target& target);

/// Whether the rules would run `func` in strips, which makes one kernel of its stages faster than several.
bool runs_in_strips(const PrimFunc& func, const Target& target, const std::vector<Storage>& storage);

/// Gives each such stage an outermost loop over the strips, which the other rules then leave alone. False,
/// with no loop changed, if the kernel has no such stages, or would gain nothing.
bool cut_into_strips(Kernel& kernel);

/// Merges those loops, once the stages are scheduled.
void join_strips(Kernel& kernel);

}  // namespace tw
