#include <algorithm>
#include <numeric>

#include "optimize/dsp_passes.h"
#include "optimize/passes.h"
#include "optimize/scaled_integers.h"
#include "support/integer.h"

namespace tw {
namespace {

using Replacement = std::optional<ValueId>;
using Pair = std::vector<int64_t>;

constexpr int64_t kMostPooledTaps = 25;
/// A total and its bias are each kept below this, so that their sum fits.
constexpr double kLargestTotal = 1 << 30;

/// What makes a byte of `dtype` unsigned.
int64_t offset_of(DataType dtype) { return dtype.is_unsigned() ? 0 : 128; }

bool is_image(const Binding& binding) { return binding.result.rank() == 4 && binding.size() > 0; }

int64_t size_along(const Binding& binding, int64_t axis) { return *const_int(binding.shape()[axis]); }

Shape as_shape(const Pair& sizes) { return {sizes.begin(), sizes.end()}; }

/// A `quantize` or a `dequantize` of bytes and float32, with one ordinary scale. Its levels count as
/// unsigned.
struct Grid {
  double scale;
  int64_t zero;

  static std::optional<Grid> of(const Rewriter& out, const Binding& binding) {
    const auto scale = number_of(out[binding.inputs[1]]);
    const auto zero = number_of(out[binding.inputs[2]]);
    const DataType bytes = out[binding.inputs[2]].dtype();
    if (!scale || !zero || !(*scale > 1e-30 && *scale < 1e30) || bytes.bits != 8 ||
        out[binding.inputs[1]].dtype() != kFloat32)
      return std::nullopt;
    if (binding.op == "quantize" &&
        (integer_attribute(binding, "bits") != 8 || out[binding.inputs[0]].dtype() != kFloat32))
      return std::nullopt;
    return Grid{*scale, static_cast<int64_t>(*zero) + offset_of(bytes)};
  }

  Attributes limits_of(const ScaledIntegers& form) const {
    const auto level = [&](double real) {
      return Expr(static_cast<int64_t>(
          std::clamp(std::nearbyint(real / scale) + static_cast<double>(zero), 0.0, 255.0)));
    };
    return {{"lowest", level(form.lowest)}, {"highest", level(form.highest)}};
  }
};

/// The constants with which `rescaled` takes a total to its level, for each channel.
struct Rescaling {
  std::vector<int32_t> bias;
  std::vector<int32_t> multiplier;
  std::vector<int32_t> zero;

  /// Nothing if a step of the total is a whole level or more.
  static std::optional<Rescaling> of(const ScaledIntegers& form, const Grid& grid, size_t channels) {
    Rescaling result;
    for (size_t c = 0; c < channels; ++c) {
      const double factor = form.terms[0].scale[c] / grid.scale;
      double levels = form.offset[c] / grid.scale;
      if (!(std::abs(factor) < 0.999) || !(std::abs(levels) < 1e6)) return std::nullopt;
      // Where the weights all but vanish, the bias would magnify the multiplier's error.
      const double whole = std::abs(levels) > std::abs(factor) * (1 << 24) ? std::nearbyint(levels) : 0;
      levels -= whole;
      const double bias =
          factor == 0 ? 0 : std::clamp(levels / factor, -kLargestTotal / 2, kLargestTotal / 2);
      result.bias.push_back(static_cast<int32_t>(std::nearbyint(bias)));
      result.multiplier.push_back(static_cast<int32_t>(std::nearbyint(std::ldexp(factor, 31))));
      result.zero.push_back(static_cast<int32_t>(whole) + static_cast<int32_t>(grid.zero));
    }
    return result;
  }

  /// Appends them, each as a scalar if it can be.
  void add_to(std::vector<ValueId>& inputs, Rewriter& out, int64_t axes_after) const {
    for (const std::vector<int32_t>* list : {&bias, &multiplier, &zero}) {
      const bool is_uniform = std::ranges::count(*list, list->front()) == std::ssize(*list);
      inputs.push_back(is_uniform ? out.scalar(kInt32, list->front())
                                  : out.int32s(with(Shape(axes_after + 1, 1), 0, list->size()), *list));
    }
  }
};

/// An image of bytes as words.
ValueId words_of(Rewriter& out, ValueId bytes) {
  const Binding& source = out[bytes];
  if (source.op == "unpack_words") return source.inputs[0];
  if (const auto grid = source.op == "quantize" ? Grid::of(out, source) : std::nullopt)
    return out.call("quantize_to_words", {source.inputs[0]},
                    {{"scale", grid->scale}, {"zero", Expr(grid->zero)}});
  if (!source.dtype().is_unsigned())
    bytes = out.call("bitwise_xor", {out.cast(bytes, kUInt8), out.scalar(kUInt8, 128)});
  return out.packed(bytes, 1);
}

ValueId bytes_of(Rewriter& out, ValueId words, const Binding& like) {
  return out.call("unpack_words", {words},
                  {{"channels", like.shape()[1]}, {"dtype", to_string(like.dtype())}});
}

/// The flat copy of an image over which a convolution or a pooling slides. See ops/word_images.cpp.
class FlatWindow {
 public:
  FlatWindow(const Binding& window, const Binding& image, const Pair& kernel, int64_t lanes)
      : window_(window),
        strides_(integers_attribute(window, "strides")),
        before_(integers_attribute(window, "pads")) {
    const Pair dilations = integers_attribute(window, "dilations");
    Pair reach;
    for (size_t d = 0; d < 2; ++d) {
      const int64_t last_tap = (kernel[d] - 1) * dilations[d];
      phases_.push_back(std::min(strides_[d], last_tap + 1));
      reach.push_back(last_tap / strides_[d]);
    }
    // The padding at the start of a row also serves the end of the row before.
    const int64_t width = size_along(window, 3);
    const int64_t used = ceil_div(before_[1] + size_along(image, 3), strides_[1]);
    pitch_ = std::max({width, std::min(used, width + reach[1]), width + reach[1] - before_[1] / strides_[1]});
    length_ = round_up((size_along(window, 2) - 1) * pitch_ + width, lanes);
    rows_ = ceil_div(length_ + reach[0] * pitch_ + reach[1], pitch_);
    before_.resize(2);
  }

  /// Applies `op` to the copy of the window's image, which is padded with the byte `fill`, and to `others`.
  ValueId apply(Rewriter& out, const char* op, int64_t fill, std::vector<ValueId> others,
                Attributes attributes) const {
    const ValueId words = words_of(out, window_.inputs[0]);
    const ValueId spread = out.call("spread_words", {words},
                                    {{"fill", Expr(wrap_to(kInt32, fill * 0x01010101))},
                                     {"before", as_shape(before_)},
                                     {"strides", as_shape(strides_)},
                                     {"shape", Shape{phases_[0], phases_[1], rows_, pitch_}}});
    const Shape flat{window_.shape()[0], out[words].shape()[1], phases_[0], phases_[1], rows_ * pitch_};
    others.insert(others.begin(), out.reshape(spread, flat));
    attributes.insert({{"strides", as_shape(strides_)},
                       {"dilations", window_.attributes.at("dilations")},
                       {"pitch", Expr(pitch_)},
                       {"length", Expr(length_)}});
    return out.call("crop_rows", {out.call(op, others, attributes)},
                    {{"size", Shape{window_.shape()[2], window_.shape()[3]}}, {"pitch", Expr(pitch_)}});
  }

 private:
  const Binding& window_;
  Pair strides_;
  Pair before_;
  Pair phases_;
  int64_t pitch_;
  int64_t length_;
  int64_t rows_;
};

/// The weights of a convolution as words of signed bytes. A depthwise one becomes one with groups of four
/// channels.
struct WordWeights {
  Shape shape;
  std::vector<int32_t> words;
  std::vector<int64_t> sums;  ///< For each output.

  static std::optional<WordWeights> of(const Rewriter& out, const Binding& conv) {
    const Binding& weight = out[conv.inputs[1]];
    const std::vector<double> levels = numbers_of(weight);
    const std::vector<double> zeros = numbers_of(out[conv.inputs[3]]);
    if (levels.empty() || zeros.empty()) return std::nullopt;
    const int64_t outputs = size_along(weight, 0);
    const int64_t channels = size_along(weight, 1);
    const int64_t taps = size_along(weight, 2) * size_along(weight, 3);
    const int64_t groups = integer_attribute(conv, "groups");
    const bool is_depthwise = groups > 1 && groups == outputs && channels == 1;
    if (groups > 1 && !is_depthwise && (channels % 4 != 0 || outputs / groups % 4 != 0)) return std::nullopt;
    if (static_cast<double>(channels * taps) * 255 * 128 > kLargestTotal) return std::nullopt;

    const int64_t depth = ceil_div(channels, 4);
    WordWeights result{{round_up(outputs, 4), depth, weight.shape()[2], weight.shape()[3]}};
    result.words.resize(round_up(outputs, 4) * depth * taps);
    result.sums.resize(round_up(outputs, 4));
    for (int64_t n = 0; n < std::ssize(levels); ++n) {
      const int64_t o = n / (channels * taps);
      const int64_t c = n / taps % channels;
      const auto level = static_cast<int64_t>(levels[n] - zeros[zeros.size() == 1 ? 0 : o]);
      if (level != wrap_to(kInt8, level)) return std::nullopt;
      result.words[(o * depth + c / 4) * taps + n % taps] |=
          static_cast<int32_t>((level & 255) << 8 * ((is_depthwise ? o : c) % 4));
      result.sums[o] += level;
    }
    return result;
  }
};

Replacement word_conv(Rewriter& out, const Binding& conv, const ScaledIntegers& form, const Grid& grid,
                      int64_t lanes) {
  const Binding& image = out[conv.inputs[0]];
  const auto image_zero = number_of(out[conv.inputs[2]]);
  const auto is_by_channel = [](const PerChannel& each) {
    return each.values.size() == 1 || each.axes_after == 2;
  };
  if (!is_image(conv) || !is_image(image) || !image_zero || !is_by_channel(form.terms[0].scale) ||
      !is_by_channel(form.offset))
    return std::nullopt;
  const auto weights = WordWeights::of(out, conv);
  auto rescaling = Rescaling::of(form, grid, size_along(conv, 1));
  if (!weights || !rescaling) return std::nullopt;

  const int64_t fill = static_cast<int64_t>(*image_zero) + offset_of(image.dtype());
  for (std::vector<int32_t>* list : {&rescaling->bias, &rescaling->multiplier, &rescaling->zero})
    list->resize(weights->sums.size(), list->back());
  for (size_t o = 0; o < weights->sums.size(); ++o)
    rescaling->bias[o] -= static_cast<int32_t>(fill * weights->sums[o]);
  std::vector<ValueId> constants{out.int32s(weights->shape, weights->words)};
  rescaling->add_to(constants, out, 0);
  const Pair kernel{*const_int(weights->shape[2]), *const_int(weights->shape[3])};
  return FlatWindow(conv, image, kernel, lanes)
      .apply(out, "word_conv", fill, constants, grid.limits_of(form));
}

Replacement word_add(Rewriter& out, const ScaledIntegers& form, const Grid& grid) {
  constexpr int64_t kShift = 18;
  double offset = form.offset[0] / grid.scale + static_cast<double>(grid.zero) + 0.5;
  double largest = 0;
  Shape factors;
  for (const auto& [bytes, scale] : form.terms) {
    if (!is_image(out[bytes]) || out[bytes].dtype().bits != 8 || scale.values.size() > 1) return std::nullopt;
    const double factor = scale[0] / grid.scale;
    offset -= factor * static_cast<double>(offset_of(out[bytes].dtype()));
    largest += 255 * std::abs(factor);
    if (!(largest < INT32_MAX >> kShift)) return std::nullopt;
    factors.emplace_back(std::llround(std::ldexp(factor, kShift)));
  }
  const bool has_words = std::ranges::any_of(
      form.terms, [&](const auto& term) { return out[term.integers].op == "unpack_words"; });
  if (!has_words || form.offset.values.size() > 1 || !(largest + std::abs(offset) < INT32_MAX >> kShift))
    return std::nullopt;
  Attributes attributes = grid.limits_of(form);
  attributes.insert({{"factors", factors},
                     {"offset", Expr(std::llround(std::ldexp(offset, kShift)))},
                     {"shift", Expr(kShift)}});
  return out.call("word_add", {words_of(out, form.terms[0].integers), words_of(out, form.terms[1].integers)},
                  attributes);
}

/// Whether the elements of an int32 value are surely within `kLargestTotal`.
bool is_moderate(const Rewriter& out, const Binding& total) {
  const auto holds = [](std::optional<int64_t> terms, double each) {
    return terms && static_cast<double>(*terms) * each <= kLargestTotal;
  };
  if (total.op == "integer_matmul") return holds(const_int(out[total.inputs[0]].result.dim(-1)), 255 * 255);
  if (total.op == "integer_conv")
    return holds(const_int(element_count(with(out[total.inputs[1]].shape(), 0, 1))), 255 * 255);
  if (total.op != "sum" || out[total.inputs[0]].op != "cast") return false;
  const Binding& bytes = out[out[total.inputs[0]].inputs[0]];
  return bytes.dtype().bits == 8 && holds(bytes.size(), 255);
}

Replacement requantized(Rewriter& out, const ScaledIntegers& form, const Grid& grid, DataType dtype) {
  const auto& [total, scale] = form.terms[0];
  const PerChannel& widest = scale.values.size() > 1 ? scale : form.offset;
  if (!is_moderate(out, out[total]) ||
      (form.offset.values.size() > 1 && form.offset.axes_after != widest.axes_after))
    return std::nullopt;
  const auto rescaling = Rescaling::of(form, grid, widest.values.size());
  if (!rescaling) return std::nullopt;
  std::vector<ValueId> inputs{total};
  rescaling->add_to(inputs, out, widest.axes_after);
  Attributes attributes = grid.limits_of(form);
  attributes["dtype"] = to_string(dtype);
  return out.call("requantize", inputs, attributes);
}

Replacement rewrite_quantize(Rewriter& out, const Binding& quantize, int64_t lanes) {
  const auto grid = Grid::of(out, quantize);
  const Binding& input = out[quantize.inputs[0]];
  const bool is_reshaped = input.op == "reshape";
  const auto form =
      grid ? ScaledIntegers::of(out, is_reshaped ? input.inputs[0] : quantize.inputs[0]) : std::nullopt;
  if (!form || form->terms.empty()) return std::nullopt;

  const Binding& first = out[form->terms[0].integers];
  const Replacement words = form->terms.size() == 2      ? word_add(out, *form, *grid)
                            : first.op == "integer_conv" ? word_conv(out, first, *form, *grid, lanes)
                                                         : std::nullopt;
  Replacement bytes;
  if (words) {
    bytes = bytes_of(out, *words, {.result = placeholder(first.shape(), quantize.dtype())});
  } else if (form->terms.size() == 1) {
    bytes = requantized(out, *form, *grid, quantize.dtype());
  }
  return bytes && is_reshaped ? out.reshape(*bytes, quantize.shape()) : bytes;
}

Replacement word_max_pool(Rewriter& out, const Binding& pool, int64_t lanes) {
  const Binding& image = out[pool.inputs[0]];
  if (!is_image(pool) || !is_image(image) || image.dtype().bits != 8) return std::nullopt;
  const Pair kernel = integers_attribute(pool, "kernel");
  if (kernel[0] * kernel[1] > kMostPooledTaps) return std::nullopt;
  return bytes_of(out,
                  FlatWindow(pool, image, kernel, lanes)
                      .apply(out, "word_max_pool", 0, {}, {{"kernel", as_shape(kernel)}}),
                  pool);
}

Replacement dequantize_exactly(Rewriter& out, const Binding& dequantize) {
  const auto grid = Grid::of(out, dequantize);
  if (!grid) return std::nullopt;
  const int64_t zero = grid->zero - offset_of(out[dequantize.inputs[0]].dtype());
  return out.call("dequantize_exactly", {dequantize.inputs[0]},
                  {{"scale", grid->scale}, {"zero", Expr(zero)}});
}

}  // namespace

Graph use_fixed_point(const Graph& graph, const Target& target) {
  const int64_t lanes = target.lanes(kInt32);
  const std::vector<int64_t> uses = count_uses(graph);
  return merge_common_subexpressions(
      Rewriter::run(graph, [&](Rewriter& out, const Binding& binding, ValueId old) -> Replacement {
        if (binding.op == "quantize") return rewrite_quantize(out, binding, lanes);
        if (binding.op == "max_pool") return word_max_pool(out, binding, lanes);
        const bool is_only_output =
            binding.op == "dequantize" && std::ranges::count(graph.outputs, old, &Port::value) == uses[old];
        return is_only_output ? dequantize_exactly(out, binding) : std::nullopt;
      }));
}

}  // namespace tw
