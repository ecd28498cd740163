#include "autoschedule/choices.h"

#include <gtest/gtest.h>

namespace tw {
namespace {

TEST(Choices, KeepTheRulesAnswerUnlessThereIsADecision) {
  Choices choices({{"rows.2", 4}, {"depth", 13}, {"prefetch", 0}});
  EXPECT_EQ(choices.choose("rows", 6, up_to(4)), 6);
  EXPECT_EQ(choices.choose("rows", 6, up_to(4)), 4);
  EXPECT_EQ(choices.choose("depth", 8, doublings(4, 32)), 16);
  EXPECT_FALSE(choices.whether("prefetch", true, Saves::Waiting));
  EXPECT_EQ(choices.choose("forced", 1, up_to(1)), 1);
  ASSERT_EQ(choices.made().size(), 4);
  EXPECT_EQ(choices.made()[0].options, (std::vector<int64_t>{1, 2, 3, 4, 6}));
}

}  // namespace
}  // namespace tw
