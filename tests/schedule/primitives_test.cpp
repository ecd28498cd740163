#include "ir/equality.h"
#include "schedule/schedule.h"
#include "support/programs.h"
#include "support/refusal.h"

namespace tw::testing {
namespace {

/// The message of a refusal, which must leave the schedule as it was.
std::string refused(Schedule& sch, FunctionRef<void()> step) {
  const Stmt before = sch.func().body;
  const std::string trace = sch.trace().as_python();
  std::string message = refusal(step, ErrorKind::Schedule);
  EXPECT_TRUE(sch.func().body.same_as(before));
  EXPECT_EQ(sch.trace().as_python(), trace);
  return message;
}

Tensor copy_of(const Tensor& x, std::string name) {
  return compute(x.shape(), [&](const Index& i) { return x(i); }, std::move(name));
}

/// A[i, j] = A[i - 1, j + 1] + 1, in place, over the part of an 8 by 8 array where that exists.
PrimFunc skewed_recurrence() {
  const Buffer a = BufferInfo{"A", kFloat32, {8, 8}};
  const Var i("v_i");
  const Var j("v_j");
  return {
      "main", {a}, {}, loop_nest({"A", {{i, 7}, {j, 7}}, {}, {}, Store{a, {i + 1, j}, a({i, j + 1}) + 1.0}})};
}

class Matmul : public ::testing::Test {
 protected:
  Tensor a = placeholder({13, 11}, kFloat32, "A");
  Tensor b = placeholder({11, 19}, kFloat32, "B");
  PrimFunc func = create_prim_func({a, b, matmul(a, b)});
  Schedule sch{func};
  std::vector<Var> loops = sch.get_loops("C");
  Var i = loops[0];
  Var j = loops[1];
  Var k = loops[2];
};

TEST_F(Matmul, SplitGuardsOnlyWhatRunsPastTheEnd) {
  sch.split(k, {1, Expr()});
  EXPECT_FALSE(sch.get("C").where);
  sch.split(i, {Expr(), 4});
  EXPECT_EQ(to_string(sch.get("C").where), "i_0 * 4 + i_1 < 13");
  EXPECT_TRUE(keeps_answer(func, sch.func()));
}

TEST_F(Matmul, SplitRefusesBadFactors) {
  EXPECT_TRUE(
      mentions(refused(sch, [&] { sch.split(i, {3, 4}); }), "cover 12 iterations, but the loop has 13"));
  EXPECT_TRUE(mentions(refused(sch, [&] { sch.split(i, {Expr(), 0}); }), "must be a positive index"));
  EXPECT_TRUE(mentions(refused(sch, [&] { sch.split(i, {Expr(), Expr()}); }), "only one factor"));
  sch.split(i, {Expr(), 2});
  EXPECT_TRUE(mentions(refused(sch, [&] { sch.unroll(i); }), "unroll(i): there is no loop `i`"));
}

TEST_F(Matmul, FuseNeedsNeighbours) {
  EXPECT_TRUE(
      mentions(refused(sch, [&] { sch.fuse({i, k}); }), "`k` must be all that is in the loop before it"));
  sch.parallel(sch.fuse({i, j}));
  EXPECT_TRUE(keeps_answer(func, sch.func()));
}

TEST_F(Matmul, AReductionIsNotParallelAndTheRefusalHasAWitness) {
  const std::string message = refused(sch, [&] { sch.parallel(k); });
  EXPECT_TRUE(mentions(message, "parallel(k): iterations 0 and 1 of `k` both touch C[0, 0]"));
  EXPECT_TRUE(mentions(message, "C[v_i, v_j] = C[v_i, v_j] + A[v_i, v_k] * B[v_k, v_j]"));
  EXPECT_TRUE(mentions(message, "hint: if this is a reduction, rfactor(k) first"));
  EXPECT_TRUE(mentions(refused(sch, [&] { sch.vectorize(k); }), "both touch"));
}

TEST_F(Matmul, TakesTheClassicScheduleAndPrintsIt) {
  const BlockName copy = sch.cache_write("C", Scope::Local);
  const std::vector<Var> rows = sch.split(i, {Expr(), 4});
  const std::vector<Var> columns = sch.split(j, {Expr(), 8});
  sch.reorder({columns[0], k, rows[1]});
  sch.reverse_compute_at(copy, columns[0]);
  sch.compute_at(sch.cache_read("C", func.buffers[1], Scope::Local), columns[0]);
  sch.vectorize(columns[1]);
  sch.unroll(rows[1]);
  sch.decompose_reduction("C", k);
  sch.parallel(rows[0]);
  EXPECT_TRUE(keeps_answer(func, sch.func()));
  EXPECT_EQ(sch.trace().as_python(), R"(i, j, k = sch.get_loops("C")
sch.cache_write("C", 0, "local")
i_0, i_1 = sch.split(i, factors=[None, 4])
j_0, j_1 = sch.split(j, factors=[None, 8])
sch.reorder(j_0, k, i_1)
sch.reverse_compute_at("C_local", j_0)
sch.cache_read("C", "B", "local")
sch.compute_at("B_local", j_0)
sch.vectorize(j_1)
sch.unroll(i_1)
sch.decompose_reduction("C", k)
sch.parallel(i_0)
)");
}

TEST_F(Matmul, NothingIsFinishedInsideALoopOfTheReduction) {
  const BlockName copy = sch.cache_write("C", Scope::Local);
  sch.reorder({k, j});
  EXPECT_TRUE(
      mentions(refused(sch, [&] { sch.reverse_compute_at(copy, j); }), "no element is complete inside it"));
  EXPECT_TRUE(
      mentions(refused(sch, [&] { sch.decompose_reduction("C", j); }), "no element is complete inside it"));
}

TEST_F(Matmul, RfactorMakesTheReductionParallelOrVector) {
  const Var part = sch.split(k, {Expr(), 4})[1];
  sch.rfactor(part);
  sch.vectorize(part);
  const Var combine = sch.get_loops("C").back();
  EXPECT_TRUE(
      mentions(refused(sch, [&] { sch.vectorize_reduction(combine); }), "use decompose_reduction first"));
  sch.decompose_reduction("C", combine);
  sch.vectorize_reduction(combine);
  EXPECT_TRUE(keeps_answer(func, sch.func()));
}

TEST_F(Matmul, ResultsAndReductionsAreNotInlined) {
  EXPECT_TRUE(mentions(refused(sch, [&] { sch.compute_inline("C"); }), "a reduction has no value"));
  const BlockName copy = sch.cache_write("C", Scope::Global);
  EXPECT_TRUE(mentions(refused(sch, [&] { sch.compute_inline(copy); }), "C is a result of the function"));
  EXPECT_TRUE(mentions(refused(sch, [&] { sch.compute_inline("D"); }), R"(the blocks are "C", "C_global")"));
}

TEST_F(Matmul, TransformLayoutNeedsAPlaceForEachElement) {
  sch.cache_read("C", func.buffers[1], Scope::Global);
  const Buffer cache = buffers_written(sch.get("B_global"))[0];
  const Var r("r");
  const Var c("c");
  EXPECT_TRUE(
      mentions(refused(sch, [&] { sch.transform_layout(cache, {{r, c}, {r + c}}); }), "a place of its own"));
  EXPECT_TRUE(mentions(refused(sch, [&] { sch.transform_layout(cache, {{r, c}, {r - 1, c}}); }),
                       "a place of its own"));
  EXPECT_EQ(to_string(sch.transform_layout(cache, {{r, c}, {c / 8, r, c % 8}})->shape), "[3, 11, 8]");
  EXPECT_TRUE(keeps_answer(func, sch.func()));
}

TEST(Reorder, RefusesToReverseADependence) {
  Schedule sch(skewed_recurrence());
  const std::vector<Var> loops = sch.get_loops("A");
  EXPECT_TRUE(mentions(refused(sch, [&] { sch.reorder({loops[1], loops[0]}); }), "swapping `i` and `j`"));
  EXPECT_TRUE(mentions(refused(sch, [&] { sch.parallel(loops[0]); }),
                       "iterations 0 and 1 of `i` both touch A[1, 1]"));
  sch.vectorize(loops[1]);
}

TEST(ComputeAt, WritesNothingPastTheEndOfARaggedTile) {
  const Tensor x = placeholder({11, 5});
  const PrimFunc func = create_prim_func({x, copy_of(row_sums(x), "Y")});
  Schedule sch(func);
  sch.compute_at("R", sch.split(sch.get_loops("Y")[0], {Expr(), 4})[1]);
  EXPECT_TRUE(keeps_answer(func, sch.func()));
}

TEST(ComputeAt, NeedsEveryConsumerInsideTheLoop) {
  const Tensor x = placeholder({4, 9});
  Schedule sch(create_prim_func({x, softmax(x, 1)}));
  const Var row = sch.get_loops("softmax")[0];
  EXPECT_TRUE(mentions(refused(sch, [&] { sch.compute_at("e", row); }), "this reads e outside"));
}

TEST(ComputeAt, RefusesABlockWhoseLoopsItCannotAccountFor) {
  const Tensor x = placeholder({6, 6});
  PrimFunc func = create_prim_func({x, copy_of(row_sums(x), "Y")});
  func.body = rewrite_bottom_up(func.body, [](const Stmt& stmt) -> Stmt {
    if (!stmt.as<Block>() || stmt.as<Block>()->name != "R") return stmt;
    Block triangle = *stmt.as<Block>();
    triangle.where = triangle.axes[1].value <= triangle.axes[0].value;
    return triangle;
  });
  Schedule sch(func);
  const Var row = sch.get_loops("Y")[0];
  EXPECT_TRUE(mentions(refused(sch, [&] { sch.compute_at("R", row); }), "visit each point"));
}

TEST(ReverseComputeAt, FollowsATransposeButNotAStencil) {
  const Tensor a = placeholder({7, 5});
  const Tensor b = placeholder({5, 7});
  const Tensor c = matmul(a, b);
  const PrimFunc func =
      create_prim_func({a, b, compute({7, 7}, [&](const Index& i) { return c(i[1], i[0]); }, "T")});
  Schedule sch(func);
  sch.reverse_compute_at("T", sch.get_loops("C")[0]);
  EXPECT_TRUE(keeps_answer(func, sch.func()));

  Schedule both(
      create_prim_func({a, b, compute({7, 7}, [&](const Index& i) { return c(i[1], i[0]) + c(i); }, "T")}));
  const Var row = both.get_loops("C")[0];
  EXPECT_TRUE(mentions(refused(both, [&] { both.reverse_compute_at("T", row); }), "its own element of C"));
}

TEST(Merge, RunsTwoNestsRowByRowAndKeepsWhatTheyPassInside) {
  const Tensor x = placeholder({7, 5}, kFloat32, "X");
  const Tensor y = copy_of(x, "Y");
  const PrimFunc func =
      create_prim_func({x, compute({7, 5}, [&](const Index& i) { return y(i[0], 4 - i[1]); }, "Z")});
  Schedule sch(func);
  const Var first = sch.split(sch.get_loops("Y")[0], {Expr(), 3})[0];
  const Var rows = sch.merge({first, sch.split(sch.get_loops("Z")[0], {Expr(), 3})[0]});
  EXPECT_TRUE(sch.get(rows).body.as<Allocate>());
  const std::vector<Var> columns{sch.get_loops("Y")[2], sch.get_loops("Z")[2]};
  EXPECT_TRUE(mentions(refused(sch, [&] { sch.merge(columns); }), "must follow each other"));
  sch.parallel(rows);
  EXPECT_TRUE(keeps_answer(func, sch.func()));
}

TEST(Merge, RefusesOtherExtentsAnotherOrderAndReadsOfOtherIterations) {
  const Tensor x = placeholder({7}, kFloat32, "X");
  const Tensor y = copy_of(x, "Y");
  const Tensor z = compute({7}, [&](const Index& i) { return y(6 - i[0]); }, "Z");
  Schedule sch(create_prim_func({x, compute({6}, [&](const Index& i) { return z(i); }, "W")}));
  const auto merging = [&](const char* a, const char* b) {
    const std::vector<Var> loops{sch.get_loops(a)[0], sch.get_loops(b)[0]};
    return refused(sch, [&] { sch.merge(loops); });
  };
  EXPECT_TRUE(mentions(merging("Y", "Z"), "both touch Y"));
  EXPECT_TRUE(mentions(merging("Z", "Y"), "must follow each other"));
  EXPECT_TRUE(mentions(merging("Y", "Y"), "must follow each other"));
  EXPECT_TRUE(mentions(merging("Z", "W"), "has 6 iterations"));
}

TEST(Vectorize, ReadsNothingBeforeAGuardedLoad) {
  for (const int64_t size : {5, 13}) {
    const Tensor x = placeholder({size});
    const auto shifted = [&](const Index& i) { return if_then_else(i[0] > 0, x(i[0] - 1), 0); };
    const PrimFunc func = create_prim_func({x, compute({size}, shifted, "Y")});
    Schedule sch(func);
    sch.vectorize(sch.split(sch.get_loops("Y")[0], {Expr(), 8})[1]);
    EXPECT_TRUE(keeps_answer(func, sch.func()));
  }
}

TEST(Vectorize, NeedsAConstantExtent) {
  const Tensor x = placeholder({Var::size("n")});
  Schedule sch(create_prim_func({x, relu(x)}));
  const Var loop = sch.get_loops("relu")[0];
  EXPECT_TRUE(mentions(refused(sch, [&] { sch.vectorize(loop); }), "hint: split the loop first"));
}

}  // namespace
}  // namespace tw::testing
