#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <numeric>

#include "optimize/parallel.h"
#include "optimize/rewriter.h"
#include "optimize/weight_passes.h"
#include "support/integer.h"

namespace tw {
namespace {

constexpr int64_t kGroup = 32;
/// So many columns are rounded side by side, in the lanes of the compiler's own vectors.
constexpr int64_t kColumns = 16;
/// How many steps from zero a group's extreme may be put, with 4 bits. Past 8 it is clipped, to the gain of
/// the rest.
constexpr std::array kReaches = {8.0F, 7.0F, 7.33F, 7.67F, 8.33F, 8.67F, 9.0F};

using Lanes = std::array<float, kColumns>;
using Tile = std::array<Lanes, kGroup>;

/// The nearest bfloat16. It has the range of a float32, and the levels are chosen after it.
float shortened(float scale) {
  return std::bit_cast<float>((std::bit_cast<uint32_t>(scale) + 0x8000) & 0xffff0000);
}

float reciprocal(float scale) { return std::abs(scale) > 1e-37F ? 1 / scale : 0; }

float nearest_level(float steps, float half) {
  constexpr float kRounder = 0x1.8p23F;
  return std::min(std::max(steps, -half), half - 1) + kRounder - kRounder;
}

Lanes extremes_of(const Tile& tile) {
  Lanes extremes{};
  for (const Lanes& row : tile) {
    for (int64_t n = 0; n < kColumns; ++n)
      extremes[n] = std::abs(row[n]) > std::abs(extremes[n]) ? row[n] : extremes[n];
  }
  return extremes;
}

/// Rounds with each reach, fits a scale to those levels by least squares, and keeps the one of least error.
/// An error counts by the size of its weight, since the large ones matter most to a trained model.
Lanes fit_nibble_scales(const Tile& tile, const Lanes& extremes) {
  Lanes units;
  std::ranges::transform(extremes, units.begin(), reciprocal);
  Lanes best{};
  Lanes scales{};
  for (const float reach : kReaches) {
    Lanes cross{};
    Lanes squares{};
    for (const Lanes& row : tile) {
      for (int64_t n = 0; n < kColumns; ++n) {
        const float share = row[n] * units[n];
        const float level = nearest_level(share * -reach, 8);
        cross[n] += std::abs(share) * level * share;
        squares[n] += std::abs(share) * level * level;
      }
    }
    for (int64_t n = 0; n < kColumns; ++n) {
      if (cross[n] * cross[n] <= best[n] * squares[n]) continue;
      best[n] = cross[n] * cross[n] / squares[n];
      scales[n] = cross[n] / squares[n] * extremes[n];
    }
  }
  return scales;
}

/// The elements of a constant of at most 32 bits.
class Floats {
 public:
  explicit Floats(const Binding& constant) : data_(constant.data.get()) {
    if (constant.dtype() == kFloat32) return;
    static const auto patterns = [] {
      auto all = std::make_shared<std::array<uint16_t, 65536>>();
      std::iota(all->begin(), all->end(), 0);
      return all;
    }();
    table_ = numbers_of(constant_binding(constant.dtype(), {65536}, patterns));
  }

  float operator[](int64_t position) const {
    return table_.empty() ? static_cast<const float*>(data_)[position]
                          : static_cast<float>(table_[static_cast<const uint16_t*>(data_)[position]]);
  }

 private:
  const void* data_;
  std::vector<double> table_;
};

/// The levels and the scales, or nothing if a weight is not finite.
std::vector<Binding> quantized(const Binding& weights, bool is_transposed, int64_t bits) {
  const int64_t depth = *const_int(weights.shape()[is_transposed ? 1 : 0]);
  const int64_t columns = *const_int(weights.shape()[is_transposed ? 0 : 1]);
  const int64_t groups = ceil_div(depth, kGroup);
  const int64_t per_byte = 8 / bits;
  const auto half = static_cast<float>(1 << (bits - 1));
  const Floats values(weights);
  const auto levels = allocate_constant(groups * kGroup / per_byte * columns);
  const auto all_scales = allocate_constant(groups * columns * kFloat32.bytes());
  std::atomic<bool> is_finite = true;

  const auto round_tile = [&](int64_t group, int64_t left) {
    const int64_t top = group * kGroup;
    const int64_t width = std::min(kColumns, columns - left);
    Tile tile{};
    for (int64_t k = 0; k < std::min(kGroup, depth - top); ++k) {
      for (int64_t n = 0; n < width; ++n) {
        tile[k][n] = values[is_transposed ? (left + n) * depth + top + k : (top + k) * columns + left + n];
        if (std::isfinite(tile[k][n])) continue;
        is_finite = false;
        return;
      }
    }
    const Lanes extremes = extremes_of(tile);
    Lanes scales = bits == 4 ? fit_nibble_scales(tile, extremes) : extremes;
    Lanes factors;
    for (int64_t n = 0; n < kColumns; ++n) {
      scales[n] = shortened(bits == 4 ? scales[n] : scales[n] / -(half - 1));
      factors[n] = reciprocal(scales[n]);
    }
    std::copy_n(scales.begin(), width, static_cast<float*>(all_scales.get()) + group * columns + left);
    for (int64_t k = 0; k < kGroup; k += per_byte) {
      std::array<uint8_t, kColumns> bytes{};
      for (int64_t part = 0; part < per_byte; ++part) {
        for (int64_t n = 0; n < kColumns; ++n)
          bytes[n] |= static_cast<int>(nearest_level(tile[k + part][n] * factors[n], half) + half)
                      << part * 4;
      }
      std::copy_n(bytes.begin(), width,
                  static_cast<uint8_t*>(levels.get()) + (top + k) / per_byte * columns + left);
    }
  };
  run_in_parallel(groups, [&](int64_t group) {
    for (int64_t left = 0; left < columns; left += kColumns) round_tile(group, left);
  });
  if (!is_finite) return {};
  return {constant_binding(kUInt8, {groups * kGroup / per_byte, columns}, levels),
          constant_binding(kFloat32, {groups, columns}, all_scales)};
}

std::optional<ValueId> product_by_levels(Rewriter& out, const Binding& matmul, int64_t bits,
                                         DerivedConstants& derived) {
  const Binding& weights = out[matmul.inputs[1]];
  const bool is_transposed = integer_attribute(matmul, "transpose_b") != 0;
  if (!weights.is_constant() || weights.result.rank() != 2 || !weights.dtype().is_float() ||
      weights.dtype() == kFloat64 || *const_int(weights.shape()[is_transposed ? 1 : 0]) < kGroup)
    return std::nullopt;
  const std::vector<Binding>& made =
      derived.get(weights, fmt::format("{} bits by {}", bits, is_transposed ? "rows" : "columns"),
                  [&] { return quantized(weights, is_transposed, bits); });
  if (made.empty()) return std::nullopt;

  const ValueId x = attribute_is(matmul, "transpose_a", 0) ? matmul.inputs[0] : out.turned(matmul.inputs[0]);
  return out.call("coarse_matmul_by_levels",
                  {x, out.graph.add(made[0]), out.cast(out.graph.add(made[1]), matmul.dtype()),
                   out.scalar(kUInt8, 1 << (bits - 1))},
                  {{"bits", Expr(bits)}, {"block", Expr(kGroup)}});
}

/// The values from which an output follows with no product between.
std::vector<bool> find_last(const Graph& graph) {
  std::vector<bool> is_last(graph.size());
  for (const Port& output : graph.outputs) is_last[output.value] = !output.overwrites;
  for (ValueId value = graph.size(); value-- > 0;) {
    if (!is_last[value] || graph[value].pattern >= Pattern::Contraction) continue;
    for (ValueId input : graph[value].inputs) is_last[input] = true;
  }
  return is_last;
}

}  // namespace

const std::vector<Binding>& DerivedConstants::get(const Binding& source, const std::string& recipe,
                                                  FunctionRef<std::vector<Binding>()> make) {
  const std::pair key(source.data.get(), fmt::format("{} of {}{}", recipe, source.dtype(), source.shape()));
  if (!entries_.contains(key)) entries_[key] = {source.data, make()};
  return entries_.at(key).made;
}

Graph quantize_weights(const Graph& source, std::pair<int64_t, int64_t> bits, DerivedConstants& derived,
                       GraphRunner run) {
  // Folding shows the weights behind a transpose or a cast, but would make floats of those that are integers.
  const bool has_integers = std::ranges::count(source.bindings, "dequantize", &Binding::op) > 0;
  const Graph graph = has_integers ? source : fold_constants(source, run);
  const std::vector<bool> is_last = find_last(graph);
  return Rewriter::run(graph, [&](Rewriter& out, const Binding& binding, ValueId old) {
    return binding.op == "matmul"
               ? product_by_levels(out, binding, is_last[old] ? bits.second : bits.first, derived)
               : std::nullopt;
  });
}

}  // namespace tw
