#include <gtest/gtest.h>

#include "arith/dependence.h"
#include "arith/layout.h"
#include "arith/parse.h"
#include "arith/region.h"
#include "ir/printer.h"

namespace tw {
namespace {

class Accesses : public ::testing::Test {
 protected:
  Expr parse(const char* text) { return parse_index_expr(text, vars); }

  /// for j in range(inner): A[write] = A[read]
  Stmt copy(const char* write, const char* read, const char* inner) {
    return For{j, parse(inner), LoopMode::Serial, Store{a, {parse(write)}, a({parse(read)})}};
  }

  std::string region(const char* write, const char* read, const char* inner) {
    const Analyzer facts = Analyzer().with(i, 1000);
    const Range range = region_of(collect_accesses(copy(write, read, inner), facts, {a}), facts)[0];
    return fmt::format("{} + [0, {})", range.start, range.extent);
  }

  Dependence across_i(const char* write, const char* read, const char* inner, int64_t count = 100000) {
    return carried_dependence(For{i, count, LoopMode::Serial, copy(write, read, inner)}, {});
  }

  Var i{"i"};
  Var j{"j"};
  std::vector<Var> vars{i, j, Var::size("n")};
  Buffer a = BufferInfo{"A", kFloat32, {1000000}};
};

TEST_F(Accesses, ARegionHoldsAllOfThem) {
  EXPECT_EQ(region("i * 8 + j", "i * 8 + j * 2 - 1", "8"), "i * 8 - 1 + [0, 15)");
  EXPECT_EQ(region("i - j", "i - j", "3"), "i - 2 + [0, 3)");
  EXPECT_EQ(region("(i * 8 + j) // 3", "i * 8 // 3", "8"), "i * 8 // 3 + [0, 4)");
  EXPECT_EQ(region("i + j", "i + j", "n"), "0 + [0, 1000000)");
}

TEST_F(Accesses, TilesAreIndependent) {
  EXPECT_EQ(across_i("i * 8 + j", "i * 8 + 7 - j", "8").verdict, Verdict::Independent);
  EXPECT_EQ(across_i("i * n + j", "i * n + j", "n").verdict, Verdict::Independent);
  EXPECT_EQ(across_i("i * 2", "i * 2 + 1", "1").verdict, Verdict::Independent);
}

TEST_F(Accesses, AConflictComesWithAWitness) {
  const Dependence overlap = across_i("i * 8 + j", "i * 8 + j", "9", 10);
  EXPECT_EQ(overlap.verdict, Verdict::Conflict);
  EXPECT_EQ(overlap.reason, "iterations 0 and 1 of `i` both touch A[8]");
}

TEST_F(Accesses, SmallLoopsAreDecidedByTrialAndLargeOnesAreUnknown) {
  EXPECT_EQ(across_i("i * i", "i * i", "1", 50).verdict, Verdict::Independent);
  EXPECT_EQ(across_i("i * 7 % 99991", "i * 7 % 99991", "1").verdict, Verdict::Unknown);
}

TEST_F(Accesses, LayoutsMayPadButNotCollide) {
  const IndexMap blocks{{i, j}, {j / 16, i, j % 16}};
  EXPECT_EQ(to_string(mapped_shape(blocks, {3, 24})), "[2, 3, 16]");
  EXPECT_TRUE(is_injective(blocks, {3, 24}));
  EXPECT_TRUE(is_injective({{i, j}, {(i * 24 + j) / 7, (i * 24 + j) % 7}}, {3, 24}));
  EXPECT_FALSE(is_injective({{i, j}, {i * 23 + j}}, {3, 24}));
  EXPECT_FALSE(is_injective({{i, j}, {j / 16, i, j % 8}}, {3, 24}));
}

TEST_F(Accesses, ALayoutMayFlattenRowsOfASymbolicLength) {
  const Var k("k");
  const Var width("width");
  const auto keeps_apart = [&](const Expr& row, const Expr& length) {
    const Expr flat = row * length + k;
    return is_injective({{i, j, k}, {flat / 4, flat % 4}}, {3, 5, width});
  };
  EXPECT_TRUE(keeps_apart(i * 5 + j, width));
  EXPECT_FALSE(keeps_apart(i * 4 + j, width));
  EXPECT_FALSE(keeps_apart(i * 5 + j, width - 1));
}

}  // namespace
}  // namespace tw
