#include <algorithm>
#include <bit>
#include <cmath>
#include <span>

#include "optimize/parallel.h"
#include "optimize/rewriter.h"
#include "optimize/weight_passes.h"
#include "support/integer.h"

namespace tw {
namespace {

/// A group's products are written out, so a longer block is cut into groups that repeat its scale.
constexpr int64_t kLargestGroup = 128;

struct Grouping {
  int64_t bits;
  int64_t block;
  int64_t size;   ///< Of a group.
  int64_t count;  ///< Of the groups.
  int64_t columns;
  bool is_signed;  ///< Whether the machine multiplies by signed levels. Whole bytes are then 128 less.

  int64_t shift() const { return is_signed && bits == 8 ? 128 : 0; }
};

/// The levels in the words that `grouped_matmul` takes.
Binding words_of(const Binding& levels, const Grouping& groups) {
  const int64_t per_byte = 8 / groups.bits;
  const int64_t columns = groups.columns;
  const int64_t quarter = groups.size / 4;
  const int64_t rows = *const_int(levels.shape()[0]) * per_byte;
  const auto mask = static_cast<uint32_t>((1 << groups.bits) - 1);
  const auto flip = static_cast<uint32_t>(groups.shift());
  const auto words = allocate_constant(groups.count * groups.size / per_byte * columns);
  run_in_parallel(groups.count, [&](int64_t g) {
    for (int64_t k = 0; k < std::min(groups.size, rows - g * groups.size); ++k) {
      const auto* from =
          static_cast<const uint8_t*>(levels.data.get()) + (g * groups.size + k) / per_byte * columns;
      auto* to = static_cast<uint32_t*>(words.get()) + (g * quarter + k % quarter) / per_byte * columns;
      const auto down = static_cast<uint32_t>(k % per_byte * 4);
      const auto up = static_cast<uint32_t>(k / quarter * 8 + k % per_byte * 4);
      for (int64_t n = 0; n < columns; ++n) to[n] |= ((from[n] >> down & mask) ^ flip) << up;
    }
  });
  return constant_binding(kInt32, {groups.count, quarter / per_byte, columns}, words);
}

/// A scale or zero point for each group and column, less `shift`, in 16 bits if that loses nothing.
Binding by_group(const Binding& parameter, const Grouping& groups, int64_t shift) {
  const Shape shape{groups.count, groups.columns};
  if (parameter.dtype() == kFloat16 && shift == 0 && parameter.size() == groups.count * groups.columns)
    return constant_binding(kFloat16, shape, parameter.data);
  const std::vector<double> numbers = numbers_of(parameter);
  const int64_t width = parameter.result.rank() == 0 ? 1 : *const_int(parameter.shape()[1]);
  const int64_t height = std::ssize(numbers) / width;
  const auto wide = std::make_shared<std::vector<uint32_t>>();
  for (int64_t g = 0; g < groups.count; ++g) {
    const double* row = &numbers[g * groups.size / groups.block % height * width];
    for (int64_t n = 0; n < groups.columns; ++n) {
      const double number = row[width == 1 ? 0 : n] - static_cast<double>(shift);
      wide->push_back(std::bit_cast<uint32_t>(static_cast<float>(number)));
    }
  }
  if (std::ranges::any_of(*wide, [](uint32_t bits) { return (bits & 0xffff) != 0; }))
    return constant_binding(kFloat32, shape, ConstantData(wide, wide->data()));
  const auto narrow = allocate_constant(std::ssize(*wide) * kBFloat16.bytes());
  std::ranges::transform(*wide, static_cast<uint16_t*>(narrow.get()),
                         [](uint32_t bits) { return bits >> 16; });
  return constant_binding(kBFloat16, shape, narrow);
}

std::optional<ValueId> grouped_product(Rewriter& out, const Binding& product, bool is_signed,
                                       DerivedConstants& derived) {
  const Shape& given = out[product.inputs[0]].shape();
  const int64_t depth = const_int(given.back()).value_or(0);
  const int64_t bits = integer_attribute(product, "bits");
  const int64_t block = integer_attribute(product, "block");
  const auto is_constant = [&](ValueId input) { return out[input].is_constant(); };
  if (depth == 0 || bits < 4 || block < 8 || !std::has_single_bit<uint64_t>(block) ||
      product.dtype() == kFloat64 || !std::ranges::all_of(std::span(product.inputs).subspan(1), is_constant))
    return std::nullopt;
  const int64_t size = std::min(block, kLargestGroup);
  const Grouping groups{bits,     block, size, ceil_div(depth, size), *const_int(product.shape().back()),
                        is_signed};
  const auto made_of = [&](size_t input, FunctionRef<Binding(const Binding&)> make) {
    const Binding& source = out[product.inputs[input]];
    const std::string recipe =
        fmt::format("input {} by {} {} {} {}", input, bits, block, depth, groups.columns);
    return out.graph.add(derived.get(source, recipe, [&] { return std::vector{make(source)}; })[0]);
  };

  const Expr rows = element_count(with_last(given, 1));
  ValueId x = out.reshape(out.cast(product.inputs[0], kFloat32), {rows, depth});
  if (depth % size != 0) {
    x = out.call("pad", {x, out.scalar(kFloat32, 0)},
                 {{"before", Shape{0, 0}}, {"after", Shape{0, groups.count * size - depth}}});
  }
  x = out.reshape(x, {rows, groups.count, size});
  const ValueId steps = out.call("byte_steps", {x});
  const ValueId words = out.call("byte_words", {x, steps});
  const auto zero = number_of(out[product.inputs[3]]);
  const bool is_uniform = zero && *zero == std::floor(*zero) && std::abs(*zero) < 256;
  const int64_t factor = is_uniform ? groups.shift() - static_cast<int64_t>(*zero) : 1;
  const ValueId sums = out.call("byte_sums", {words}, {{"factor", Expr(factor)}});

  Shape by_row = with_last(given, size / 4);
  by_row.insert(by_row.begin(), groups.count);
  const Shape each(by_row.begin(), by_row.end() - 1);
  std::vector<ValueId> inputs{out.reshape(words, by_row),
                              made_of(1, [&](const Binding& levels) { return words_of(levels, groups); }),
                              out.reshape(steps, with_last(given, groups.count)), out.reshape(sums, each),
                              made_of(2, [&](const Binding& scales) { return by_group(scales, groups, 0); })};
  if (!is_uniform)
    inputs.push_back(
        made_of(3, [&](const Binding& zeros) { return by_group(zeros, groups, groups.shift()); }));
  return out.cast(out.call("grouped_matmul", inputs, {{"is_signed", Expr(is_signed ? 1 : 0)}}),
                  product.dtype());
}

}  // namespace

Graph use_grouped_products(const Graph& graph, const Target& target, DerivedConstants& derived) {
  const auto is_coarse = [](const Binding& binding) { return binding.op == "coarse_matmul_by_levels"; };
  if (target.kind != TargetKind::Llvm || target.is_hexagon() ||
      std::ranges::none_of(graph.bindings, is_coarse))
    return graph;
  return merge_common_subexpressions(
      Rewriter::run(graph, [&](Rewriter& out, const Binding& binding, ValueId) {
        return is_coarse(binding) ? grouped_product(out, binding, target.is_arm(), derived) : std::nullopt;
      }));
}

}  // namespace tw
