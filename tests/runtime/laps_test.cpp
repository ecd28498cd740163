#include "runtime/gpu/laps.h"

#include <gtest/gtest.h>

namespace tw::runtime {
namespace {

constexpr double kWait = 5e-6;

/// A device on which call n takes `unit` * (1 + n % 3), each wait adds `kWait`, and every fourth run is slow.
std::vector<CallTime> profile(size_t count, double unit, int& runs) {
  return time_by_laps([&](Laps laps) {
    const double delay = ++runs % 4 == 0 ? 1e-3 : 0;
    std::vector<CallTime> calls(count);
    double since_start = 0;
    for (size_t n = 0; n < count; ++n) {
      if (n % laps.stretch == 0) since_start = kWait + delay;
      since_start += unit * static_cast<double>(1 + n % 3);
      if (n % laps.stretch == laps.last) calls[n].seconds = since_start;
    }
    return calls;
  });
}

TEST(Laps, ShortCallsAreNotChargedForTheWait) {
  int runs = 0;
  const std::vector<CallTime> calls = profile(70, 2e-6, runs);
  ASSERT_EQ(calls.size(), 70U);
  for (size_t n = 0; n < calls.size(); ++n)
    EXPECT_NEAR(calls[n].seconds, 2e-6 * static_cast<double>(1 + n % 3) + (n % 32 == 0 ? kWait : 0), 1e-12);
  EXPECT_LT(runs, 100);
}

TEST(Laps, LongCallsTakeOneRun) {
  int runs = 0;
  EXPECT_DOUBLE_EQ(profile(70, 1e-3, runs)[1].seconds, 2e-3 + kWait);
  EXPECT_EQ(runs, 1);
}

}  // namespace
}  // namespace tw::runtime
