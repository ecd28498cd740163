#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <vector>

#include "runtime/error.h"
#include "runtime/interruption.h"

namespace tw::runtime {

/// How long one call of a kernel took.
struct CallTime {
  const char* kernel;
  const char* where;
  double seconds;
  uint64_t packets = 0;  ///< On a simulated Hexagon.
};

struct TimingPlan {
  int64_t number = 1;      ///< Calls in a sample, at least.
  int64_t repeat = 1;      ///< Samples.
  double min_seconds = 0;  ///< `number` grows until a sample lasts this long.
};

/// After a first call that does not count, the mean seconds of a call in each sample. `measure(n)` makes n
/// calls, and returns the seconds that they took.
template <class Measure>
std::vector<double> sample_times(const Measure& measure, TimingPlan plan) {
  measure(1);
  std::vector<double> samples;
  while (std::ssize(samples) < plan.repeat) {
    const double seconds = measure(plan.number);
    const auto number = static_cast<double>(plan.number);
    if (seconds >= plan.min_seconds) {
      samples.push_back(seconds / number);
    } else {
      plan.number = static_cast<int64_t>(number * std::min(1.2 * plan.min_seconds / seconds, 100.0)) + 1;
    }
  }
  return samples;
}

/// The same, by the host's clock.
template <class Call>
std::vector<double> time_calls(const Call& call, TimingPlan plan) {
  using Clock = std::chrono::steady_clock;
  const auto measure = [&](int64_t number) {
    const Clock::time_point start = Clock::now();
    for (int64_t i = 0; i < number; ++i) {
      if (is_interrupted && is_interrupted()) throw Error(TW_ERROR_EXECUTION, "the timing was interrupted");
      call();
    }
    return std::chrono::duration<double>(Clock::now() - start).count();
  };
  return sample_times(measure, plan);
}

}  // namespace tw::runtime
