#include <algorithm>

#include "arith/analyzer.h"
#include "optimize/fusions.h"
#include "optimize/rewriter.h"
#include "support/integer.h"

namespace tw {
namespace {

/// Each is a kernel, and an input of the one that joins them.
constexpr int64_t kMostPhases = 64;

/// The results along one axis whose positions leave the same remainder. They meet the image, and not the
/// zeros that it was spread with, at the same taps.
struct Phase {
  int64_t first_tap = 0;
  int64_t before = 0;  ///< The padding of the image.
  Expr after = 0;
};

class TransposedConvolution {
 public:
  TransposedConvolution(Rewriter& out, const Binding& conv)
      : out_(out),
        conv_(conv),
        image_(out[conv.inputs[0]].inputs[0]),
        rest_(out[conv.inputs[0]].attributes) {}

  std::optional<ValueId> split() {
    int64_t count = 1;
    Shape steps = {1, 1};
    for (int64_t axis = 2; axis < conv_.result.rank(); ++axis) {
      phases_.push_back(take_axis(axis, kMostPhases / count));
      count *= std::ssize(phases_.back());
      steps.emplace_back(std::ssize(phases_.back()));
    }
    if (rest_is_unchanged_) return std::nullopt;
    const auto are_all = [&](const char* name, int64_t value) {
      return std::ranges::all_of(rest(name), [&](const Expr& each) { return is_const(each, value); });
    };
    if (!are_all("steps", 1) || !are_all("before", 0) || !are_all("after", 0))
      image_ = out_.call("spread", {image_}, rest_);
    std::vector<ValueId> parts;
    for (int64_t number = 0; number < count; ++number) parts.push_back(convolve(number));
    return out_.call("interleave", parts, {{"steps", steps}, {"shape", conv_.shape()}});
  }

 private:
  Shape& rest(const char* name) { return std::get<Shape>(rest_.at(name)); }

  /// Takes the spreading along `axis` out of `rest_`, if there are at most so many phases, each has a tap,
  /// and none starts inside the image.
  std::vector<Phase> take_axis(int64_t axis, int64_t most) {
    const int64_t step = *const_int(rest("steps")[axis]);
    const int64_t before = const_int(rest("before")[axis]).value_or(-1);
    const int64_t taps = const_int(out_[conv_.inputs[1]].shape()[axis]).value_or(0);
    if (step > most || taps < step || before < step - 1 ||
        !is_const(std::get<Shape>(conv_.attributes.at("dilations"))[axis - 2], 1))
      return {Phase()};
    std::vector<Phase> phases;
    for (int64_t remainder = 0; remainder < step; ++remainder) {
      const int64_t first_tap = (before - remainder) % step;
      const int64_t padding = (before - remainder) / step;
      const Expr reach = ceil_div(conv_.shape()[axis], step) + ceil_div(taps - first_tap, step) - 1;
      phases.push_back({first_tap, padding, simplify(max(reach - padding - out_[image_].shape()[axis], 0))});
    }
    rest("steps")[axis] = 1;
    rest("before")[axis] = rest("after")[axis] = 0;
    rest_is_unchanged_ = false;
    return phases;
  }

  /// The phases of the axes are the digits of `number`.
  ValueId convolve(int64_t number) {
    const size_t rank = phases_.size();
    std::vector<ValueId> inputs = conv_.inputs;
    inputs[0] = image_;
    Shape pads(2 * rank);
    for (size_t d = rank; d-- > 0;) {
      const int64_t step = std::ssize(phases_[d]);
      const Phase& phase = phases_[d][number % step];
      number /= step;
      if (step > 1)
        inputs[1] = out_.slice(inputs[1], static_cast<int64_t>(d) + 2, phase.first_tap, INT64_MAX, step);
      pads[d] = phase.before;
      pads[rank + d] = phase.after;
    }
    Attributes attributes = conv_.attributes;
    attributes["pads"] = pads;
    return out_.call("conv", inputs, attributes);
  }

  Rewriter& out_;
  const Binding& conv_;
  ValueId image_;
  Attributes rest_;  ///< Of the spreading that is left.
  bool rest_is_unchanged_ = true;
  std::vector<std::vector<Phase>> phases_;
};

bool is_transposed_convolution(const Rewriter& out, const Binding& conv) {
  return conv.op == "conv" && out[conv.inputs[0]].op == "spread" && attribute_is(conv, "strides", 1) &&
         attribute_is(conv, "pads", 0);
}

/// Lanes along the last axis have to be gathered, so that axis goes first, while there are fewer lines. The
/// operator blends in the same order.
std::optional<ValueId> resize_lines_first(Rewriter& out, const Binding& resize) {
  const Shape small = out[resize.inputs[0]].shape();
  const auto lines = [](const Shape& shape) {
    return const_int(element_count({shape.begin(), shape.end() - 1}));
  };
  if (resize.dtype() != kFloat32 || small.size() < 2 || !lines(small) ||
      lines(resize.shape()) <= lines(small) || const_int(small.back()) == const_int(resize.shape().back()))
    return std::nullopt;
  Attributes first = resize.attributes;
  Attributes second = resize.attributes;
  first["shape"] = with(small, std::ssize(small) - 1, resize.shape().back());
  auto& scales = std::get<std::vector<double>>(first.at("scales"));
  std::fill(scales.begin(), scales.end() - 1, 1);
  std::get<std::vector<double>>(second.at("scales")).back() = 1;
  return out.call(resize.op, {out.call(resize.op, resize.inputs, first)}, second);
}

}  // namespace

Graph split_upsampling(const Graph& graph, const Target& target) {
  return Rewriter::run(graph, [&](Rewriter& out, const Binding& binding, ValueId) -> std::optional<ValueId> {
    if (is_transposed_convolution(out, binding)) return TransposedConvolution(out, binding).split();
    if (binding.op == "resize_linear" && !target.is_gpu()) return resize_lines_first(out, binding);
    return std::nullopt;
  });
}

}  // namespace tw
