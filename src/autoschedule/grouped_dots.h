#pragma once

#include "autoschedule/kernel.h"

namespace tw {

/// Schedules a sum in which each term scales a few dot products of bytes, as with weights that are quantised
/// in groups. Returns the blocks that it has scheduled: none for any other computation.
std::vector<BlockName> schedule_grouped_dots(Kernel& kernel, const BlockName& block);

}  // namespace tw
