// Times the calls of a run on a GPU, which cannot read its clock between two kernels without holding up the
// second.
#pragma once

#include <functional>

#include "runtime/timing.h"

namespace tw::runtime {

/// Where a run waits for the device. It times each stretch of calls, from its start to the end of its call
/// number `last`.
struct Laps {
  size_t stretch = 1;
  size_t last = 0;
};

/// `run` gives all the calls of one more run, with those times. Long calls are timed one by one. The cost of
/// a short one is what it adds to the time of the calls before it.
std::vector<CallTime> time_by_laps(const std::function<std::vector<CallTime>(Laps)>& run);

}  // namespace tw::runtime
