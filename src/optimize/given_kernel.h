#pragma once

#include "autoschedule/autoschedule.h"

namespace tw {

/// A function that a user wrote, checked and ready to lower. With `schedule`, the rules schedule it unless
/// someone has said how one of its loops is carried out.
ScheduledKernel prepare_given_kernel(const PrimFunc& func, const Target& target, bool schedule,
                                     const Decisions& decisions = {});

}  // namespace tw
