#include <algorithm>
#include <array>
#include <span>

#include "autoschedule/kernel.h"
#include "graph/pattern.h"
#include "ops/common.h"
#include "optimize/byte_weights.h"
#include "optimize/dsp_passes.h"
#include "optimize/passes.h"
#include "optimize/rewriter.h"
#include "optimize/use_winograd.h"

namespace tw {
namespace {

using Replacement = std::optional<ValueId>;

/// So many products of two differences of bytes surely fit in an int32.
constexpr int64_t kMaxDepth = INT32_MAX / (255 * 255);

/// With fewer, a product waits for its weights, and had better not double their size.
constexpr int64_t kRowsToRepayWidening = 16;

/// What a `dequantize` of bytes reads.
struct Quantized {
  ValueId levels;
  ValueId scale;
  ValueId zero;
  int64_t block;

  /// With `transposed`, of the matrix with its last two axes swapped.
  static std::optional<Quantized> of(Rewriter& out, ValueId value, bool transposed = false) {
    const Binding& source = out[value];
    if (source.op != "dequantize" || out[source.inputs[0]].dtype().bits != 8) return std::nullopt;
    const int64_t rank = source.result.rank();
    const int64_t block = integer_attribute(source, "block");
    // Blocks must run down the columns.
    if (block > 0 && (integer_attribute(source, "axis") + rank) % rank != rank - (transposed ? 1 : 2))
      return std::nullopt;
    std::vector<ValueId> inputs = source.inputs;
    for (ValueId& input : inputs) {
      if (transposed && out[input].result.rank() > 0) input = out.turned(input);
    }
    return Quantized{inputs[0], inputs[1], inputs[2], block};
  }

  /// Whether the scale and the zero point vary along no axis but `axis`.
  bool varies_only_along(const Rewriter& out, std::optional<int64_t> axis) const {
    return block == 0 && std::ranges::all_of(std::array{scale, zero}, [&](ValueId parameter) {
             const Tensor& type = out[parameter].result;
             return type.rank() == 0 || (axis && same_size(element_count(type.shape()), type.dim(*axis)));
           });
  }
};

/// A scalar stays as it is; anything else gets the shape (-1, 1, ..., 1) with `rank` axes.
ValueId as_leading_axis(Rewriter& out, ValueId value, int64_t rank) {
  return out[value].result.rank() == 0 ? value : out.reshape(value, with(Shape(rank, 1), 0, -1));
}

ValueId rescaled(Rewriter& out, ValueId total, ValueId first_scale, ValueId second_scale, DataType dtype) {
  const ValueId scale =
      out.call("multiply", {out.cast(first_scale, kFloat32), out.cast(second_scale, kFloat32)});
  return out.cast(out.call("multiply", {out.cast(total, kFloat32), scale}), dtype);
}

Replacement integer_conv(Rewriter& out, const Binding& conv) {
  const auto x = Quantized::of(out, conv.inputs[0]);
  const auto weight = Quantized::of(out, conv.inputs[1]);
  const Shape& shape = out[conv.inputs[1]].shape();
  if (!x || !weight || !x->varies_only_along(out, {}) || !weight->varies_only_along(out, 0) ||
      const_int(element_count(with(shape, 0, 1))).value_or(INT64_MAX) > kMaxDepth) {
    return std::nullopt;
  }
  const int64_t rank = conv.result.rank() - 1;
  const ValueId total =
      out.call("integer_conv", {x->levels, weight->levels, x->zero, weight->zero}, conv.attributes);
  const ValueId y = rescaled(out, total, x->scale, as_leading_axis(out, weight->scale, rank), conv.dtype());
  return conv.inputs.size() == 2 ? y : out.call("add", {y, as_leading_axis(out, conv.inputs[2], rank)});
}

/// The fewest bits that hold each of the bytes.
int64_t bits_needed(const Binding& levels) {
  const std::span bytes(static_cast<const uint8_t*>(levels.data.get()), *levels.size());
  const uint8_t offset = levels.dtype().is_unsigned() ? 0 : 8;
  return std::ranges::all_of(bytes, [&](uint8_t byte) { return static_cast<uint8_t>(byte + offset) < 16; })
             ? 4
             : 8;
}

/// Only the weights are quantised.
Replacement matmul_by_levels(Rewriter& out, ValueId a, const Binding& stored, const Quantized& b) {
  if (!stored.is_constant() || stored.result.rank() != 2) return std::nullopt;
  const int64_t bits = bits_needed(stored);
  const ValueId offset = out.scalar(kInt32, stored.dtype().is_unsigned() ? 0 : 1 << (bits - 1));
  const auto raised = [&](ValueId value) {
    return out.cast(out.call("add", {out.cast(value, kInt32), offset}), kUInt8);
  };
  ValueId levels = raised(b.levels);
  if (bits == 4) {
    const ValueId even = out.call("pad", {levels, out.scalar(kUInt8, 0)},
                                  {{"before", Shape{0, 0}}, {"after", Shape{out[levels].shape()[0] % 2, 0}}});
    const auto rows_from = [&](int64_t first) { return out.slice(even, 0, first, INT64_MAX, 2); };
    levels = out.call("add", {rows_from(0), out.call("multiply", {rows_from(1), out.scalar(kUInt8, 16)})});
  }
  return out.call("matmul_by_levels", {a, levels, b.scale, raised(b.zero)},
                  {{"bits", Expr(bits)}, {"block", b.block}});
}

Replacement integer_matmul(Rewriter& out, const Binding& matmul) {
  const bool transposes_a = integer_attribute(matmul, "transpose_a") != 0;
  if (out[matmul.inputs[0]].result.rank() < 2 || out[matmul.inputs[1]].result.rank() < 2) return std::nullopt;
  const auto b = Quantized::of(out, matmul.inputs[1], integer_attribute(matmul, "transpose_b") != 0);
  if (!b) return std::nullopt;
  const auto a = Quantized::of(out, matmul.inputs[0], transposes_a);
  if (a && a->varies_only_along(out, -2) && b->varies_only_along(out, -1) &&
      const_int(out[a->levels].result.dim(-1)).value_or(INT64_MAX) <= kMaxDepth) {
    const ValueId total = out.call("integer_matmul", {a->levels, b->levels, a->zero, b->zero});
    return rescaled(out, total, a->scale, b->scale, matmul.dtype());
  }
  if (transposes_a) return std::nullopt;
  return matmul_by_levels(out, matmul.inputs[0], out[out[matmul.inputs[1]].inputs[0]], *b);
}

/// Whether the scale is one positive constant, by which no product of a byte overflows or vanishes.
bool is_ordinary_scale(const Binding& scale) {
  if (!scale.is_constant() || scale.result.rank() != 0 || scale.dtype() != kFloat32) return false;
  const float value = *static_cast<const float*>(scale.data.get());
  return value > 1e-30F && value < 1e30F;
}

/// Operators that only pick elements can as well pick the bytes.
Replacement pick_before_dequantize(Rewriter& out, const Binding& binding) {
  const Binding& source = out[binding.inputs[0]];
  const auto x = Quantized::of(out, binding.inputs[0]);
  if (!x || !x->varies_only_along(out, {}) || !is_ordinary_scale(out[x->scale])) return std::nullopt;
  return out.call("dequantize", {out.call(binding.op, {x->levels}, binding.attributes), x->scale, x->zero},
                  source.attributes);
}

/// The scales and zero points turn with the bytes.
Replacement transpose_before_dequantize(Rewriter& out, const Binding& transpose) {
  const Binding& source = out[transpose.inputs[0]];
  if (source.op != "dequantize") return std::nullopt;
  std::vector<ValueId> inputs = source.inputs;
  for (ValueId& input : inputs) {
    if (out[input].result.rank() > 0) input = out.call("transpose", {input}, transpose.attributes);
  }
  Attributes attributes = source.attributes;
  const auto& order = std::get<Shape>(transpose.attributes.at("order"));
  for (int64_t d = 0; d < std::ssize(order); ++d) {
    if ((*const_int(order[d]) - integer_attribute(source, "axis")) % std::ssize(order) == 0)
      attributes["axis"] = Expr(d);
  }
  return out.call("dequantize", inputs, attributes);
}

Replacement cancel_round_trip(Rewriter& out, const Binding& quantize) {
  const auto x = Quantized::of(out, quantize.inputs[0]);
  const bool is_same = x && x->scale == quantize.inputs[1] && x->zero == quantize.inputs[2];
  return is_same && x->varies_only_along(out, {}) && is_ordinary_scale(out[x->scale]) &&
                 integer_attribute(quantize, "bits") == 8
             ? Replacement(x->levels)
             : std::nullopt;
}

/// Bytes as `dtype`, and their zero point as an int32 that keeps their meaning.
struct Operand {
  ValueId levels;  ///< As the model has them.
  ValueId bytes;
  ValueId zero;

  Operand(Rewriter& out, ValueId given, ValueId zero_point, DataType dtype) : levels(given) {
    const auto convert = [&](ValueId value) {
      if (out[value].dtype() == dtype) return value;
      return out.call("bitwise_xor",
                      {out.cast(value, dtype), out.scalar(dtype, dtype.is_unsigned() ? 128 : -128)});
    };
    bytes = convert(levels);
    zero = out.cast(convert(zero_point), kInt32);
  }

  bool is_centred(const Rewriter& out) const {
    const auto elements = out.graph.elements(zero);
    return elements && std::ranges::all_of(*elements, [](const Expr& e) { return is_const(e, 0); });
  }
  ValueId sums(Rewriter& out, const Shape& axes) const {
    return out.call("sum", {out.cast(bytes, kInt32)}, {{"axes", axes}, {"keep_dims", Expr(1)}});
  }
};

/// That is x86 without VNNI.
bool sums_in_pairs(const Target& target) { return fastest_weight_bits(target) < 8; }

/// The operands of a product as words, and the dot product that multiplies those.
struct Words {
  std::vector<ValueId> operands;
  std::string dot;
};

/// `a` is summed along `a_axis`, and `b` along `b_axis`. Each element of `b` meets so many `rows` of `a`.
/// Without VNNI, x86 is fastest with the dot product that saturates, if the weights let it be exact.
/// Otherwise it must widen the bytes: beforehand, or else again in each tile.
Words words_of(Rewriter& out, const Operand& a, int64_t a_axis, int64_t rows, const Operand& b,
               int64_t b_axis, SafePairs& pairs, const Target& target) {
  std::string dot = target.is_arm() ? "signed" : "mixed";
  if (sums_in_pairs(target)) {
    if (const auto words = pairs.words(out, a.bytes, a_axis, b.levels, b_axis)) return {*words, "saturating"};
    if (rows >= kRowsToRepayWidening) dot = "short";
  }
  const bool as_shorts = dot == "short";
  return {{out.packed(a.bytes, a_axis, as_shorts), out.packed(b.bytes, b_axis, as_shorts)}, dot};
}

ValueId subtract_product(Rewriter& out, ValueId total, ValueId a, ValueId b) {
  return out.call("subtract", {total, out.call("multiply", {a, b})});
}

/// sum((a - za) * (b - zb)) = sum(a * b) - za * sum(b) - zb * sum(a - za)
Replacement byte_matmul(Rewriter& out, const Binding& matmul, SafePairs& pairs, const Target& target) {
  // HVX is fastest with unsigned bytes in the vector, and signed ones in a scalar register.
  const bool is_reversed = target.is_hexagon();
  const bool is_signed = target.is_arm() || is_reversed;
  if (out[matmul.inputs[0]].result.rank() < 2 || out[matmul.inputs[1]].result.rank() < 2) return std::nullopt;
  const Operand a(out, matmul.inputs[0], matmul.inputs[2], is_signed ? kInt8 : kUInt8);
  const Operand b(out, matmul.inputs[1], matmul.inputs[3], is_reversed ? kUInt8 : kInt8);
  const ValueId column_sums = b.sums(out, {-2});
  const ValueId row_sums = b.is_centred(out)
                               ? 0
                               : out.call("sum", {out.call("subtract", {out.cast(a.bytes, kInt32), a.zero})},
                                          {{"axes", Shape{-1}}, {"keep_dims", Expr(1)}});
  const int64_t b_axis = out[b.bytes].result.rank() - 2;
  const int64_t matrices = estimate(element_count(part(out[b.bytes].shape(), 0, b_axis)));
  const int64_t rows = estimate(element_count(with_last(matmul.shape(), 1))) / std::max<int64_t>(matrices, 1);
  const auto [words, dot] = words_of(out, a, out[a.bytes].result.rank() - 1, rows, b, b_axis, pairs, target);
  const ValueId products =
      is_reversed ? out.call("reversed_byte_matmul", words) : out.call("byte_matmul", words, {{"dot", dot}});
  const ValueId total = subtract_product(out, products, a.zero, column_sums);
  return b.is_centred(out) ? total : subtract_product(out, total, b.zero, row_sums);
}

/// The same, where sum(a - za) is a convolution with weights of 1.
Replacement byte_conv(Rewriter& out, const Binding& conv, SafePairs& pairs, const Target& target,
                      bool winograd) {
  const bool is_signed = target.is_arm();
  const Operand x(out, conv.inputs[0], conv.inputs[2], is_signed ? kInt8 : kUInt8);
  const Operand weight(out, conv.inputs[1], conv.inputs[3], kInt8);
  const Shape& shape = out[weight.bytes].shape();
  if (integer_attribute(conv, "groups") > 1 && (!is_const(shape[1] % 4, 0) || !weight.is_centred(out)))
    return std::nullopt;
  const int64_t rank = conv.result.rank() - 1;
  Shape taps;
  for (int64_t d = 1; d <= rank; ++d) taps.emplace_back(d);
  const ValueId zero_bits = is_signed ? out.cast(out.cast(x.zero, kUInt8), kInt32) : x.zero;
  const auto products = [&](const Operand& filter) {
    auto [words, dot] =
        words_of(out, x, 1, estimate(element_count(with(conv.shape(), 1, 1))), filter, 1, pairs, target);
    if (winograd && sums_in_pairs(target) && filter.levels == weight.levels) {
      if (const auto faster =
              winograd_of_bytes(out, conv, x.bytes, x.zero, filter.bytes, dot == "saturating", target))
        return *faster;
    }
    words.push_back(
        out.call("multiply", {zero_bits, out.scalar(kInt32, dot == "short" ? 0x00010001 : 0x01010101)}));
    Attributes attributes = conv.attributes;
    attributes["dot"] = dot;
    return out.call("byte_conv", words, attributes);
  };
  const auto convolve = [&](const Operand& filter) {
    const ValueId sums = as_leading_axis(out, filter.sums(out, taps), rank);
    return subtract_product(out, products(filter), x.zero, sums);
  };
  if (weight.is_centred(out)) return convolve(weight);
  Operand ones = weight;
  ones.levels = ones.bytes = out.call("expand", {out.scalar(kInt8, 1)}, {{"shape", with(shape, 0, 1)}});
  const ValueId window_sums = convolve(ones);
  return subtract_product(out, convolve(weight), as_leading_axis(out, weight.zero, rank), window_sums);
}

}  // namespace

int64_t fastest_weight_bits(const Target& target) {
  const bool has_vnni = target.has("avx512vnni") || target.has("avxvnni");
  return target.kind == TargetKind::Llvm && target.has("ssse3") && !has_vnni ? 7 : 8;
}

Graph use_integer_kernels(const Graph& graph, const Target& target, bool winograd, GraphRunner run) {
  const auto is_quantized = [](const Binding& b) {
    return b.op == "dequantize" || b.op.starts_with("integer_") || b.op.starts_with("coarse_");
  };
  if (std::ranges::none_of(graph.bindings, is_quantized)) return graph;
  Graph integers = Rewriter::run(graph, [](Rewriter& out, const Binding& binding, ValueId) -> Replacement {
    if (binding.op == "conv") return integer_conv(out, binding);
    if (binding.op == "matmul") return integer_matmul(out, binding);
    if (binding.op == "quantize") return cancel_round_trip(out, binding);
    if (binding.op == "transpose") return transpose_before_dequantize(out, binding);
    const bool picks = binding.op == "max_pool" || binding.op == "reshape";
    return picks ? pick_before_dequantize(out, binding) : std::nullopt;
  });
  // These targets choose by the values of the weights.
  if (target.is_hexagon() || sums_in_pairs(target)) integers = fold_constants(integers, run);
  if (target.is_hexagon()) integers = use_nibble_products(use_fixed_point(integers, target), target);
  SafePairs pairs;
  return merge_common_subexpressions(
      Rewriter::run(integers, [&](Rewriter& out, const Binding& binding, ValueId) -> Replacement {
        if (binding.op == "integer_conv") return byte_conv(out, binding, pairs, target, winograd);
        return binding.op == "integer_matmul" ? byte_matmul(out, binding, pairs, target) : std::nullopt;
      }));
}

}  // namespace tw
