#include "ir/visit.h"

#include <gtest/gtest.h>

#include "ir/example.h"
#include "ir/printer.h"

namespace tw::testing {
namespace {

class Visit : public ::testing::Test, protected Matmul {};

TEST_F(Visit, SubstitutionIsSimultaneous) {
  EXPECT_EQ(to_string(substitute(i - j, {{i, j}, {j, i}})), "v_j - v_i");
}

TEST_F(Visit, RebuildingSharesWhatDidNotChange) {
  const Stmt nest = function().body;
  EXPECT_TRUE(substitute(nest, {{Var("unused"), 1}}).same_as(nest));
  const Stmt changed = substitute(Stmt(block), {{k, 0}});
  EXPECT_TRUE(changed.as<Block>()->init.same_as(block.init));
  EXPECT_FALSE(changed.as<Block>()->body.same_as(block.body));
}

TEST_F(Visit, RemovedStatementsLeaveNoHole) {
  const Stmt both = seq({block.init, block.body});
  EXPECT_TRUE(rewrite_bottom_up(both, [&](const Stmt& s) {
                return s.same_as(block.init) ? Stmt() : s;
              }).same_as(block.body));
}

TEST_F(Visit, ListsComeInOrderOfAppearance) {
  const Expr sum = block.body.as<Store>()->value;
  const std::vector<Var> vars = variables_in(sum);
  EXPECT_EQ(to_string(Shape(vars.begin(), vars.end())), "[v_i, v_j, v_k]");
  EXPECT_TRUE(reads_memory(sum));
  EXPECT_FALSE(uses(sum, n));
  const std::vector<Buffer> read = buffers_read(function().body);
  ASSERT_EQ(read.size(), 3U);
  EXPECT_TRUE(read[0].same_as(c) && read[1].same_as(a) && read[2].same_as(b));
  EXPECT_EQ(buffers_written(function().body).size(), 1U);
}

TEST_F(Visit, ASearchEndsAtTheFirstMatch) {
  int seen = 0;
  EXPECT_TRUE(any_expr(i + j * k, [&](const Expr& e) { return ++seen, e.same_as(i); }));
  EXPECT_EQ(seen, 2);
  EXPECT_TRUE(holds_any(function().body, NodeKind::Load));
  EXPECT_TRUE(holds_any(function().body, NodeKind::Block));
  EXPECT_FALSE(holds_any(function().body, NodeKind::If));
}

TEST_F(Visit, AccessesAreRedirected) {
  const Stmt moved = redirect_accesses(block.body, [&](Buffer& buffer, std::vector<Expr>& indices) {
    if (buffer.same_as(c)) std::swap(indices[0], indices[1]);
  });
  EXPECT_EQ(to_string(moved), "C[v_j, v_i] = C[v_j, v_i] + A[v_i, v_k] * B[v_k, v_j]\n");
}

}  // namespace
}  // namespace tw::testing
