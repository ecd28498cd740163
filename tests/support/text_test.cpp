#include "support/text.h"

#include <gtest/gtest.h>

namespace tw {
namespace {

TEST(Text, AQuotedNameStaysText) { EXPECT_EQ(quoted("a\"\n\\b\x1b"), R"("a\"\n\\b\x1b")"); }

TEST(Text, JoiningKeepsEmptyItems) { EXPECT_EQ(joined({"", "a", ""}, "|"), "|a|"); }

TEST(Text, TheNearestNameIsSuggestedIfItIsNear) {
  const std::vector<std::string> known = {"float16", "float32", "Conv"};
  EXPECT_EQ(suggestion("flaot32", known), " (did you mean 'float32'?)");
  EXPECT_EQ(suggestion("conv", known), " (did you mean 'Conv'?)");
  EXPECT_EQ(suggestion("double", known), "");
  EXPECT_EQ(suggestion("", known), "");
}

}  // namespace
}  // namespace tw
