#include <algorithm>

#include "optimize/passes.h"
#include "optimize/rewriter.h"

namespace tw {
namespace {

/// The order that takes an image of this rank from (n, c, spatial...) to (n, spatial..., c), or back.
Shape channel_order(int64_t rank, bool to_last) {
  Shape order = {0};
  for (int64_t d = 1; d < rank; ++d) order.emplace_back(1 + (d - 1 + (to_last ? 1 : rank - 2)) % (rank - 1));
  return order;
}

bool has_order(const Binding& binding, bool to_last) {
  return binding.op == "transpose" && binding.result.rank() >= 3 &&
         equal(std::get<Shape>(binding.attributes.at("order")),
               channel_order(binding.result.rank(), to_last));
}

class Sinking {
 public:
  std::optional<ValueId> operator()(Rewriter& out, const Binding& binding) {
    if (binding.compound) return std::nullopt;
    if (has_order(binding, false) && is_turned_image(out, binding.inputs[0]))
      return out[binding.inputs[0]].inputs[0];
    const int64_t rank = binding.result.rank();
    const auto is_turned = [&](ValueId input) {
      return is_turned_image(out, input) && out[input].result.rank() == rank;
    };
    if (std::ranges::none_of(binding.inputs, is_turned)) return std::nullopt;

    Attributes attributes = binding.attributes;
    const Shape back = channel_order(rank, false);
    const Shape there = channel_order(rank, true);
    if (binding.op == "concat") {
      attributes["axis"] = there[(integer_attribute(binding, "axis") + rank) % rank];
    } else if (binding.op == "pad") {
      for (const char* side : {"before", "after"}) {
        const Shape old = std::get<Shape>(attributes[side]);
        for (int64_t d = 0; d < rank; ++d) std::get<Shape>(attributes[side])[*const_int(there[d])] = old[d];
      }
    } else if (!is_alike_on_all_axes(binding)) {
      return std::nullopt;
    }

    std::vector<ValueId> inputs;
    for (ValueId input : binding.inputs) {
      if (is_turned(input)) {
        inputs.push_back(out[input].inputs[0]);
      } else if (out[input].result.rank() == 0) {
        inputs.push_back(input);
      } else {
        Shape shape = out[input].shape();
        shape.insert(shape.begin(), rank - shape.size(), 1);
        if (out[input].result.rank() < rank) input = out.reshape(input, shape);
        inputs.push_back(out.call("transpose", {input}, {{"order", back}}));
      }
    }
    const ValueId image = *images_.insert(out.call(binding.op, inputs, attributes)).first;
    return out.call("transpose", {image}, {{"order", there}});
  }

 private:
  bool is_turned_image(const Rewriter& out, ValueId value) const {
    if (!has_order(out[value], true)) return false;
    const ValueId source = out[value].inputs[0];
    return out[source].pattern == Pattern::Window || images_.contains(source);
  }

  std::set<ValueId> images_;  ///< The results of the operators that a transpose has moved past.
};

}  // namespace

Graph sink_transposes(const Graph& graph) {
  Sinking sink;
  return Rewriter::run(graph, [&](Rewriter& out, Binding& binding, ValueId) { return sink(out, binding); });
}

}  // namespace tw
