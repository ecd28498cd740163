#include "arith/index_values.h"
#include "arith/layout.h"
#include "autoschedule/autoschedule.h"
#include "autoschedule/register_tile.h"
#include "support/programs.h"
#include "support/refusal.h"

namespace tw::testing {
namespace {

constexpr const char* kTargets[] = {"cpu", "llvm -mcpu=x86-64-v3", "llvm -mcpu=x86-64-v2"};

enum class Held : uint8_t { Plain, Constant, Blocked };

/// Copies each element of `logical` to or from its place in `physical`.
void transfer(const Array& logical, const Array& physical, const std::vector<int64_t>& shape,
              const IndexMap& map, bool is_packing) {
  IndexMap layout = map;
  for (size_t dim = 0; map.is_identity() && dim < shape.size(); ++dim)
    layout.outputs.push_back(layout.inputs.emplace_back("i"));
  const Expr position = flat_index(mapped_shape(layout, {shape.begin(), shape.end()}), layout.outputs);
  Values values;
  for (int64_t i = 0; i < count_of(shape); ++i) {
    int64_t rest = i;
    for (size_t dim = shape.size(); dim-- > 0; rest /= shape[dim])
      values[layout.inputs[dim]] = rest % shape[dim];
    float& here = logical.view<float>()[i];
    float& there = physical.view<float>()[value_of(position, values)];
    (is_packing ? there : here) = is_packing ? here : there;
  }
}

struct Case {
  std::vector<Tensor> arguments;
  std::vector<Held> held;
  std::vector<int64_t> scalars;
  bool may_gather = false;
};

/// Schedules the case for each target, and compares the compiled kernel with the interpreter on the plain
/// one. Returns the lowered kernel for the first target, as text.
std::string check(Case given) {
  const PrimFunc func = create_prim_func(given.arguments);
  given.held.resize(func.buffers.size());
  const std::vector<Array> inputs = arguments_for(func, given.scalars);
  std::vector<Array> expected = inputs;
  run_interpreted(func, expected, given.scalars);

  std::string first;
  for (const char* name : kTargets) {
    const Target target = parse_target(name);
    std::vector<Storage> storage;
    for (size_t i = 0; i < func.buffers.size(); ++i) {
      storage.push_back({{}, given.held[i] == Held::Constant});
      if (given.held[i] != Held::Blocked) continue;
      const int64_t block = channel_block(target, kFloat32, *const_int(func.buffers[i]->shape[1]));
      const std::vector<Var> at{Var("n"), Var("c"), Var("h"), Var("w")};
      storage.back().layout = {at, {at[0], at[1] / block, at[2], at[3], at[1] % block}};
    }
    ScheduledKernel kernel = autoschedule(func, target, storage);
    const PrimFunc lowered = lower(kernel.func, target, kernel.notes);
    SCOPED_TRACE(std::string(name) + "\n" + kernel.trace + to_string(kernel.func));
    for (const std::string& note : kernel.notes)
      EXPECT_TRUE(given.may_gather && mentions(note, "lane by lane")) << note;
    EXPECT_TRUE(mentions(to_string(lowered), "T.Ramp"));
    if (first.empty()) first = to_string(lowered);

    std::vector<Array> physical;
    for (size_t i = 0; i < func.buffers.size(); ++i) {
      physical.emplace_back(count_of(concrete_shape(kernel.func, kernel.func.buffers[i], given.scalars)) *
                            sizeof(float));
      transfer(inputs[i], physical[i], concrete_shape(func, func.buffers[i], given.scalars),
               kernel.layouts[i], true);
    }
    CompiledKernel(lowered, target).run(physical, given.scalars);
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): `transfer` writes to it.
    const std::vector<Array> found = inputs;
    transfer(found.back(), physical.back(), concrete_shape(func, func.buffers.back(), given.scalars),
             kernel.layouts.back(), false);
    EXPECT_TRUE(agree(found, expected));
  }
  return first;
}

TEST(Contraction, MultipliesOddMatricesByConstantsAndByInputs) {
  for (const auto& [m, k, n] :
       {std::tuple(1, 37, 131), {49, 13, 65}, {13, 1, 7}, {50, 19, 24}, {7, 300, 33}}) {
    for (const Held held : {Held::Constant, Held::Plain}) {
      const Tensor a = placeholder({m, k});
      const Tensor b = placeholder({k, n});
      check({{a, b, relu(matmul(a, b))}, {Held::Plain, held}});
    }
  }
}

TEST(Contraction, MultipliesAMatrixByAVectorAlongItsRows) {
  const Tensor a = placeholder({67, 101});
  const Tensor b = placeholder({101, 1});
  check({{a, b, matmul(a, b)}});
  check({{a, b, matmul(a, b)}, {Held::Constant}});
}

TEST(Contraction, FetchesConstantWeightsAheadButNotInputs) {
  const Tensor a = placeholder({49, 64});
  const Tensor b = placeholder({64, 256});
  EXPECT_TRUE(mentions(check({{a, b, matmul(a, b)}, {Held::Plain, Held::Constant}}), "prefetch"));
  EXPECT_FALSE(mentions(check({{a, b, matmul(a, b)}}), "prefetch"));
}

TEST(Cases, DecidesEachFormulaAtCompileTime) {
  const Tensor x = placeholder({5, 3, 48});
  const Tensor y = compute({5, 2, 48}, [&](const Index& i) {
    return if_then_else(binary(BinaryOp::Eq, i[1], 0), x(i[0], 0, i[2]) - x(i[0], 2, i[2]),
                        x(i[0], 1, i[2]) + x(i[0], 2, i[2]));
  });
  EXPECT_FALSE(mentions(check({{x, y}}), "if_then_else"));
}

TEST(Contraction, TilesSymbolicShapes) {
  const Tensor a = placeholder({Var::size("m"), Var::size("k")});
  const Tensor b = placeholder({a.dim(1), Var::size("n")});
  const Tensor w = placeholder({a.dim(1), 48});
  for (const int64_t size : {1, 23, 70}) {
    check({{a, b, matmul(a, b)}, {}, {size, 11, size + 2}});
    check({{a, w, matmul(a, w)}, {Held::Plain, Held::Constant}, {size, 11}});
  }
}

TEST(Contraction, ReadsTheHeadsOfAttentionThroughTheirViews) {
  const Tensor q = placeholder({21, 96});
  const Tensor k = placeholder({21, 96});
  const Tensor heads = compute({3, 21, 32}, [&](const Index& i) { return q(i[1], i[0] * 32 + i[2]); });
  const Tensor keys = compute({3, 32, 21}, [&](const Index& i) { return k(i[2], i[0] * 32 + i[1]); });
  const Axis d = reduce_axis(32);
  const Tensor scores = compute(
      {3, 21, 21}, [&](const Index& i) { return sum(d, heads(i[0], i[1], d) * keys(i[0], d, i[2])); });
  check({.arguments = {q, k, scores}, .may_gather = true});
}

TEST(Contraction, ConvolvesBlockedImages) {
  // channels, filters, groups, size, window, stride
  for (const auto& [c, f, groups, size, window, stride] :
       {std::tuple(128, 64, 1, 7, 1, 1), {5, 24, 1, 9, 3, 1}, {64, 128, 1, 5, 3, 2}, {12, 40, 2, 7, 3, 1}}) {
    const Tensor x = placeholder({2, c, size, size + 2});
    const Tensor w = placeholder({f, c / groups, window, window});
    check({{x, w, relu(conv2d(x, w, stride, window / 2))}, {Held::Blocked, Held::Constant, Held::Blocked}});
  }
}

TEST(Contraction, ConvolvesPlainImagesAndWeightsThatAreInputs) {
  const Tensor x = placeholder({1, 3, 19, 21});
  const Tensor w = placeholder({32, 3, 7, 7});
  check({{x, w, conv2d(x, w, 2, 3)}, {Held::Plain, Held::Constant, Held::Blocked}});
  check({.arguments = {x, w, conv2d(x, w, 2, 3)},
         .held = {Held::Plain, Held::Plain, Held::Blocked},
         .may_gather = true});
  check({{x, w, conv2d(x, w, 1, 3)}, {Held::Plain, Held::Constant, Held::Plain}});
}

TEST(Stencil, ConvolvesDepthwise) {
  for (const auto& [c, size, window, stride] : {std::tuple(128, 7, 3, 1), {24, 19, 3, 2}, {37, 9, 5, 1}}) {
    const Tensor x = placeholder({1, c, size, size});
    const Tensor w = placeholder({c, 1, window, window});
    check({{x, w, relu(conv2d(x, w, stride, window / 2))}, {Held::Blocked, Held::Constant, Held::Blocked}});
  }
}

TEST(Stencil, Pools) {
  const Tensor x = placeholder({2, 72, 13, 11});
  const Tensor source = padded(x, 1, -INFINITY);
  const Axis h = reduce_axis(3);
  const Axis w = reduce_axis(3);
  const Tensor pooled = compute({2, 72, 7, 6}, [&](const Index& i) {
    return max_over({h, w}, source(i[0], i[1], i[2] * 2 + h, i[3] * 2 + w));
  });
  check({{x, pooled}, {Held::Blocked, Held::Blocked}});

  const Axis all_h = reduce_axis(13);
  const Axis all_w = reduce_axis(11);
  const Tensor totals =
      compute({2, 72}, [&](const Index& i) { return sum({all_h, all_w}, x(i[0], i[1], all_h, all_w)); });
  check({{x, totals}, {Held::Blocked}});
  check({{x, totals}});
}

TEST(Rows, TakesSoftmaxAlongAnyAxis) {
  for (const int64_t length : {5, 16, 131, 300}) {
    const Tensor x = placeholder({3, 19, length});
    check({.arguments = {x, softmax(x, 2)}, .may_gather = length == 5});
    check({{x, softmax(x, 1)}});
  }
  const Tensor x = placeholder({Var::size("rows"), Var::size("length")});
  for (const int64_t length : {1, 7, 64, 131}) check({{x, softmax(x, 1)}, {}, {3, length}});
}

TEST(Rows, SumsEverything) {
  const Tensor x = placeholder({1, 1031});
  check({{x, row_sums(x)}});
}

TEST(Map, FusesContiguousAxesAndTransposes) {
  const Tensor x = placeholder({3, 70, 5, 7});
  EXPECT_EQ(check({{x, relu(x)}}).find("//"), std::string::npos);
  check({{x, relu(x)}, {Held::Blocked, Held::Blocked}});
  check({.arguments = {x, relu(x)}, .held = {Held::Blocked, Held::Plain}, .may_gather = true});
  check({.arguments = {x, relu(x)}, .held = {Held::Plain, Held::Blocked}, .may_gather = true});
}

TEST(Map, SharesOnlyLargeWorkAmongThreads) {
  const Tensor small = placeholder({100});
  const Tensor large = placeholder({100003});
  EXPECT_FALSE(mentions(check({{small, relu(small)}}), "T.parallel"));
  EXPECT_TRUE(mentions(check({{large, relu(large)}}), "T.parallel"));
}

TEST(RegisterTile, FillsTheRegistersThatTheTargetHas) {
  for (const char* name : {"llvm -mcpu=znver3", "llvm -mcpu=znver4", "llvm -mtriple=aarch64-linux-gnu"}) {
    const Target target = parse_target(name);
    Choices choices;
    const int64_t lanes = target.vector_bits / 32;
    const ProductShape shape{.rows = 1200,
                             .columns = 240 * lanes,
                             .depth = 1024,
                             .lanes = lanes,
                             .vector_bytes = 4 * lanes,
                             .row_stride = 4096};
    const RegisterTile tile = choose_register_tile(shape, target, choices);
    const int64_t for_a = target.is_arm() ? tile.rows : 0;
    EXPECT_LT(tile.rows * tile.vectors + tile.vectors + for_a, target.vector_registers) << name;
    EXPECT_GE(tile.rows * tile.vectors + for_a, target.vector_registers * 3 / 4) << name;
  }
}

}  // namespace
}  // namespace tw::testing
