#include "runtime/gpu/laps.h"

#include <cmath>

namespace tw::runtime {
namespace {

/// Waiting for a kernel adds some microseconds to it, which matters if it is shorter than this.
constexpr double kShortCall = 100e-6;
constexpr size_t kStretch = 32;
constexpr int kTurns = 3;
/// Of a call's time alone. Noise can hide all that it adds, and no call is free.
constexpr double kLeastShare = 0.02;

}  // namespace

std::vector<CallTime> time_by_laps(const std::function<std::vector<CallTime>(Laps)>& run) {
  std::vector<CallTime> calls = run({});
  double sum = 0;
  for (const CallTime& call : calls) sum += call.seconds;
  if (calls.size() < 2 || sum > kShortCall * static_cast<double>(calls.size())) return calls;

  // A disturbance only ever adds time.
  std::vector<double> ends(calls.size(), INFINITY);
  for (size_t last = 0; last < std::min(kStretch, calls.size()); ++last) {
    for (int turn = 0; turn < kTurns; ++turn) {
      const std::vector<CallTime> laps = run({kStretch, last});
      if (laps.size() != calls.size()) return calls;
      for (size_t n = last; n < laps.size(); n += kStretch) ends[n] = std::min(ends[n], laps[n].seconds);
    }
  }
  for (size_t n = calls.size(); n-- > 0;) {
    const bool is_first = n % kStretch == 0;
    if (!is_first) ends[n - 1] = std::min(ends[n - 1], ends[n]);
    calls[n].seconds = std::max(ends[n] - (is_first ? 0 : ends[n - 1]), kLeastShare * calls[n].seconds);
  }
  return calls;
}

}  // namespace tw::runtime
