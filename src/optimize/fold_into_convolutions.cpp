#include <cmath>

#include "ops/ops.h"
#include "optimize/passes.h"
#include "optimize/rewriter.h"

namespace tw {
namespace {

/// Each fold scales the weights once more, so a long chain is better left to the epilogue.
constexpr size_t kMaxFoldedNodes = 16;

class ConvolutionFolder {
 public:
  std::optional<ValueId> operator()(Rewriter& out, const Binding& binding) {
    if (binding.op == "conv") return absorb_padding(out, binding);
    const bool commutes = binding.op == "add" || binding.op == "multiply";
    if (!commutes && binding.op != "subtract" && binding.op != "divide") return std::nullopt;
    const size_t side = commutes && out[binding.inputs[1]].op == "conv" ? 1 : 0;
    const Binding& conv = out[binding.inputs[side]];
    if (conv.op != "conv" || !out.is_sole_use(binding.inputs[side]) || conv.nodes.size() >= kMaxFoldedNodes ||
        !is_per_channel(out[binding.inputs[1 - side]], conv, binding.op == "divide")) {
      return std::nullopt;
    }
    for (size_t n = 1; n < conv.inputs.size(); ++n) {
      if (!is_known(out.graph, conv.inputs[n])) return std::nullopt;
    }

    const auto factor = [&](int64_t rank) {
      return out.reshape(binding.inputs[1 - side], with(Shape(rank, 1), 0, -1));
    };
    std::vector<ValueId> inputs = conv.inputs;
    if (binding.op == "multiply" || binding.op == "divide") {
      inputs[1] = out.call(binding.op, {inputs[1], factor(conv.result.rank())});
    } else if (inputs.size() == 2) {
      inputs.push_back(
          out.call("expand", {out.scalar(conv.dtype(), 0)}, {{"shape", Shape{conv.shape()[1]}}}));
    }
    if (inputs.size() == 3) inputs[2] = out.call(binding.op, {inputs[2], factor(1)});
    return rebuild(out, conv, binding, inputs, conv.attributes);
  }

 private:
  static ValueId rebuild(Rewriter& out, const Binding& first, const Binding& second,
                         const std::vector<ValueId>& inputs, const Attributes& attributes) {
    std::vector<std::string> nodes = first.nodes;
    merge_nodes(nodes, second.nodes);
    return out.graph.call(operators()["conv"], inputs, attributes, nodes);
  }

  static std::optional<ValueId> absorb_padding(Rewriter& out, const Binding& conv) {
    const Binding& pad = out[conv.inputs[0]];
    if (pad.op != "pad") return std::nullopt;
    const Expr fill = out[pad.inputs[1]].scalar();
    if (!fill.as<FloatImm>() || fill.as<FloatImm>()->value != 0) return std::nullopt;
    Attributes attributes = conv.attributes;
    auto next = std::get<Shape>(attributes.at("pads")).begin();
    for (const char* side : {"before", "after"}) {
      const auto& amounts = std::get<Shape>(pad.attributes.at(side));
      for (size_t d = 0; d < amounts.size(); ++d) {
        if (d < 2 ? !is_const(amounts[d], 0) : const_int(amounts[d]) < 0) return std::nullopt;
        if (d < 2) continue;
        *next = *next + amounts[d];
        ++next;
      }
    }
    std::vector<ValueId> inputs = conv.inputs;
    inputs[0] = pad.inputs[0];
    return rebuild(out, pad, conv, inputs, attributes);
  }

  /// Whether `factor` is a constant that varies only along the channels of `conv`, and is safe to distribute.
  static bool is_per_channel(const Binding& factor, const Binding& conv, bool divides) {
    const int64_t skipped = conv.result.rank() - factor.result.rank();
    if (!factor.is_constant() || skipped < 0 || (factor.dtype() != kFloat32 && factor.dtype() != kFloat64)) {
      return false;
    }
    for (int64_t d = 0; d < factor.result.rank(); ++d) {
      const auto size = const_int(factor.result.dim(d));
      if (size != 1 && (skipped + d != 1 || size != const_int(conv.shape()[1]))) return false;
    }
    for (int64_t i = 0; i < factor.size(); ++i) {
      const double value = factor.element(i).as<FloatImm>()->value;
      if (!std::isfinite(value) || (divides && value == 0)) return false;
    }
    return true;
  }

  /// Whether a value depends only on constants.
  bool is_known(const Graph& graph, ValueId value) {
    while (known_.size() <= value) {
      const Binding& next = graph[known_.size()];
      bool known = next.pattern != Pattern::Input && next.size();
      for (ValueId input : next.inputs) known = known && known_[input];
      known_.push_back(known);
    }
    return known_[value];
  }

  std::vector<bool> known_;
};

}  // namespace

Graph fold_into_convolutions(const Graph& graph) {
  ConvolutionFolder folder;
  return Rewriter::run(graph,
                       [&](Rewriter& out, const Binding& binding, ValueId) { return folder(out, binding); });
}

}  // namespace tw
