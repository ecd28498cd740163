#include "optimize/use_winograd.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "autoschedule/strips.h"
#include "optimize/byte_weights.h"
#include "optimize/passes.h"
#include "support/integer.h"

namespace tw {
namespace {

/// To transform a value of a patch or of a product, and to pass it through the caches.
constexpr double kTransformCyclesPerByte = 0.2;
/// What a byte of added weights must save. Most of its fetching is hidden, so this is mainly the price of
/// memory.
constexpr double kCyclesPerAddedByte = 0.25;
/// Unless they pass in strips, the transformed image and the products are whole in memory, and past this they
/// would leave the last cache.
constexpr double kMaxWorkspaceBytes = 16 << 20;
/// A smaller gain is within the model's error, and not worth the larger rounding error.
constexpr double kLeastGain = 1.15;
/// Widened bytes take this much longer to multiply than half as many floats, or as many bytes in pairs.
constexpr double kCostOfWords = 1.4;

bool is_candidate(const Rewriter& out, const Binding& conv) {
  if (conv.result.rank() != 4 || out[conv.inputs[0]].size() == 0) return false;
  const Binding& weight = out[conv.inputs[1]];
  // The lanes of the products lie along the result's channels.
  return weight.is_constant() && !is_const(weight.shape()[0], 1) && is_const(weight.shape()[2], 3) &&
         is_const(weight.shape()[3], 3) && attribute_is(conv, "strides", 1) &&
         attribute_is(conv, "dilations", 1) && attribute_is(conv, "groups", 1) &&
         const_int(conv.shape()[2]) && const_int(conv.shape()[3]);
}

/// The tile that is fastest, up to `largest`, or 0 for the direct method. Each multiplication of the direct
/// method takes `direct_share` as long as one of Winograd's.
int64_t choose_tile(const Binding& conv, const Binding& weight, int64_t largest, double direct_share,
                    const Target& target) {
  const bool has_bytes = weight.dtype() != kFloat32;
  const auto batch = static_cast<double>(const_int(conv.shape()[0]).value_or(1));
  const int64_t outputs = *const_int(weight.shape()[0]);
  const int64_t inputs = ceil_div(*const_int(weight.shape()[1]), has_bytes ? 2 : 1);
  const int64_t lanes = target.lanes(kFloat32);
  const auto tiles = [&](int64_t size) {
    return batch * static_cast<double>(ceil_div(*const_int(conv.shape()[2]), size) *
                                       ceil_div(*const_int(conv.shape()[3]), size));
  };
  const double cycles_per_product = static_cast<double>(inputs * ceil_div(outputs, lanes)) /
                                    target.fma_per_cycle * (has_bytes ? kCostOfWords : 1);
  const auto bytes_per_point =
      static_cast<double>((round_up(inputs, lanes) + round_up(outputs, lanes)) * kFloat32.bytes());

  int64_t best = 0;
  double fewest = 9 * tiles(1) * cycles_per_product * direct_share / kLeastGain;
  for (const int64_t tile : {2, 4}) {
    if (tile > largest) break;
    const auto points = static_cast<double>((tile + 2) * (tile + 2));
    const double workspace = points * tiles(tile) * bytes_per_point;
    const double added_bytes = (points - 9) * static_cast<double>(inputs * outputs * kFloat32.bytes());
    const double cycles = points * tiles(tile) * cycles_per_product + workspace * kTransformCyclesPerByte +
                          added_bytes * kCyclesPerAddedByte;
    const double passed = points * tiles(tile) * static_cast<double>(inputs * kFloat32.bytes());
    const bool has_strips = repays_strips(
        static_cast<int64_t>(passed), (tile + 2) * (tile + 2) * inputs * outputs * kFloat32.bytes(), target);
    if (cycles >= fewest || (workspace > kMaxWorkspaceBytes && !has_strips)) continue;
    fewest = cycles;
    best = tile;
  }
  return best;
}

/// With which `winograd_byte_conv` is exact on every image, or 0.
int64_t largest_exact_tile(const Binding& weight) {
  const std::vector<int8_t> levels = signed_levels(weight);
  const auto terms = static_cast<size_t>(*const_int(weight.shape()[1]) * 9);
  int64_t most = 0;
  for (size_t first = 0; first < levels.size(); first += terms) {
    int64_t sums[2] = {};  // Of the positive weights, and of the negative ones.
    for (const int8_t level : std::span(levels).subspan(first, terms))
      sums[level < 0 ? 1 : 0] += std::abs(level);
    most = std::max({most, 255 * sums[0], 255 * sums[1]});
  }
  return most < 1 << 25 ? 4 : most < 1 << 29 ? 2 : 0;
}

bool is_finite(const Binding& constant) {
  const std::span values(static_cast<const float*>(constant.data.get()), *constant.size());
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

}  // namespace

std::optional<ValueId> winograd_of_bytes(Rewriter& out, const Binding& conv, ValueId image, ValueId zero,
                                         ValueId weight, bool has_pairs, const Target& target) {
  const Binding& levels = out[conv.inputs[1]];
  const int64_t tile = is_candidate(out, conv) ? choose_tile(conv, levels, largest_exact_tile(levels),
                                                             has_pairs ? 1 / kCostOfWords : 1, target)
                                               : 0;
  if (tile == 0) return std::nullopt;
  const ValueId transformed = out.call("winograd_weights", {weight}, {{"tile", Expr(tile)}});
  const ValueId fill = out.call("multiply", {zero, out.scalar(kInt32, 0x00010001)});
  return out.call("winograd_byte_conv", {out.packed(image, 1, true), out.packed(transformed, 2, true), fill},
                  {{"pads", conv.attributes.at("pads")}});
}

Graph use_winograd(const Graph& graph, const Target& target) {
  return Rewriter::run(graph, [&](Rewriter& out, const Binding& conv, ValueId) -> std::optional<ValueId> {
    if (conv.op != "conv" || conv.dtype() != kFloat32) return std::nullopt;
    const int64_t tile = is_candidate(out, conv) ? choose_tile(conv, out[conv.inputs[1]], 4, 1, target) : 0;
    if (tile == 0 || !is_finite(out[conv.inputs[1]])) return std::nullopt;
    std::vector<ValueId> inputs = conv.inputs;
    inputs[1] = out.call("winograd_weights", {inputs[1]}, {{"tile", Expr(tile)}});
    return out.call("winograd_conv", inputs, {{"pads", conv.attributes.at("pads")}});
  });
}

}  // namespace tw
