#include <algorithm>

#include "autoschedule/autoschedule.h"
#include "graph/pattern.h"
#include "ir/visit.h"
#include "optimize/pack_weights.h"
#include "optimize/passes.h"

namespace tw {
namespace {

constexpr int64_t kManyPlanes = 16;
constexpr double kUsesToRepayBlocks = 40;

IndexMap channel_blocks(int64_t rank, int64_t block) {
  IndexMap map{.inputs = {Var("n"), Var("c")}};
  for (int64_t d = 2; d < rank; ++d) map.inputs.emplace_back(fmt::format("x{}", d - 2));
  map.outputs.assign(map.inputs.begin(), map.inputs.end());
  map.outputs[1] = map.inputs[1] / block;
  map.outputs.push_back(map.inputs[1] % block);
  return map;
}

/// The number of channels, or 0 if the value cannot be an image in blocks.
int64_t channels_of(const Binding& binding) {
  return binding.result.rank() >= 3 ? const_int(binding.shape()[1]).value_or(0) : 0;
}

/// Whether the images that a binding reads are read along their channels as its result's channels go.
bool keeps_channels(const Binding& binding) {
  for (const Tensor& stage : stages_of({binding.result})) {
    if (stage.rank() != binding.result.rank()) continue;
    for (const Load* load : loads_of(stage)) {
      if (std::ssize(load->indices) != stage.rank()) continue;
      for (int64_t d = 0; d < stage.rank(); ++d) {
        if (d != 1 && uses(load->indices[1], stage.definition()->axes[d])) return false;
      }
    }
  }
  return true;
}

/// The same value in another layout. If the bytes are the same too, an alias.
ValueId convert(Graph& graph, ValueId value, const IndexMap& layout) {
  const Binding& source = graph[value];
  const Shape& shape = source.shape();
  const bool is_padded =
      !same_size(stored_bytes(source.result, layout), stored_bytes(source.result, source.layout));
  const bool are_in_order =
      is_const(shape[1], 1) ||
      std::all_of(shape.begin() + 2, shape.end(), [](const Expr& d) { return is_const(d, 1); });
  const Tensor x = placeholder(shape, source.dtype(), "x0");
  return graph.add({.op = "convert_layout",
                    .pattern = are_in_order && !is_padded ? Pattern::Reshape : Pattern::Elementwise,
                    .inputs = {value},
                    .parameters = {x},
                    .result = compute(
                        shape, [&](const Index& i) { return x(i); }, "convert_layout"),
                    .layout = layout,
                    .nodes = source.nodes});
}

/// What the users of a value ask of it.
struct Demand {
  bool row_major = false;
  bool blocks = false;
  bool is_image = false;  ///< A window slides over it, and is faster in blocks even if it does not need them.
  bool one_block = false;        ///< Its channels fall into groups that blocks would cut.
  bool stays_row_major = false;  ///< It is a window, but does better without blocks.
};

class LayoutChooser {
 public:
  LayoutChooser(const Graph& graph, const Target& target)
      : graph_(graph), target_(target), demands_(graph.size()) {
    for (const Port& output : graph.outputs) demands_[output.value].row_major = true;
    for (ValueId value = 0; value < graph.size(); ++value) {
      const Binding& binding = graph[value];
      for (ValueId input : binding.inputs) demands_[input].row_major |= reads_row_major(binding);
      if (slides_over_image(binding)) demands_[binding.inputs[channel_groups(binding).image]].is_image = true;
    }
    for (ValueId value = 0; value < graph.size(); ++value) {
      const Binding& binding = graph[value];
      if (!slides_over_image(binding)) continue;
      const ChannelGroups groups = channel_groups(binding);
      const ValueId image = binding.inputs[groups.image];
      if (is_lone_filter(value, groups)) {
        demands_[value].stays_row_major = true;
      } else if (needs_blocks(binding, groups)) {
        demands_[image].blocks = true;
      } else if (groups.count > 1) {
        for (ValueId side : {image, value}) {
          demands_[side].one_block |= channels_of(graph[side]) / groups.count % block_of(side) != 0;
        }
      }
    }
  }

  Graph run() {
    Graph result{.inputs = graph_.inputs, .outputs = graph_.outputs, .symbols = graph_.symbols};
    for (ValueId value = 0; value < graph_.size(); ++value) add(result, value);
    for (Port& input : result.inputs) input.value = forms_[input.value].own;
    for (Port& output : result.outputs) output.value = forms_[output.value].row_major;
    return result;
  }

 private:
  /// A value as it is computed, and as those users get it that ask for a layout.
  struct Forms {
    ValueId own;
    ValueId row_major;
    ValueId blocks;
  };

  static bool slides_over_image(const Binding& binding) {
    return binding.pattern == Pattern::Window && channel_groups(binding).count > 0;
  }

  static bool reads_row_major(const Binding& binding) {
    return binding.compound || binding.pattern == Pattern::Reshape || binding.pattern == Pattern::Contraction;
  }

  /// Whether its lanes lie along the channels of its image, or it reads each of many channels often.
  bool needs_blocks(const Binding& window, const ChannelGroups& groups) const {
    if (window.op.starts_with("winograd") || is_channelwise(window, groups)) return true;
    // Planes that are far apart take a cache line for each element, and compete for the same sets.
    const Binding& image = graph_[window.inputs[groups.image]];
    const auto steps = count_steps(window.result);
    return target_.kind == TargetKind::Llvm && !target_.is_hexagon() && groups.count == 1 && steps &&
           image.size() && channels_of(image) >= kManyPlanes && channels_of(window) > 2 * kManyPlanes &&
           *steps >= kUsesToRepayBlocks * static_cast<double>(*image.size());
  }

  /// Converting an image into blocks and back would take longer than to filter each of its planes.
  bool is_lone_filter(ValueId value, const ChannelGroups& groups) const {
    const Binding& window = graph_[value];
    return !target_.is_gpu() && !target_.is_hexagon() && is_channelwise(window, groups) &&
           graph_[window.inputs[groups.image]].pattern < Pattern::View && demands_[value].row_major &&
           !demands_[value].is_image && const_int(window.shape().back()) >= target_.lanes(kFloat32);
  }

  bool is_channelwise(const Binding& window, const ChannelGroups& groups) const {
    return groups.count == channels_of(window) &&
           groups.count == channels_of(graph_[window.inputs[groups.image]]);
  }

  int64_t block_of(ValueId value) const {
    const int64_t channels = std::max<int64_t>(channels_of(graph_[value]), 1);
    return demands_[value].one_block ? channels : channel_block(target_, graph_[value].dtype(), channels);
  }

  bool computes_in_blocks(const Graph& result, const Binding& binding, const Demand& demand) const {
    if (binding.pattern == Pattern::Window) return !demand.stays_row_major;
    if (binding.pattern < Pattern::View || binding.pattern > Pattern::Injective || demand.row_major)
      return false;
    const auto is_blocked = [&](ValueId input) {
      return !result[input].layout.is_identity() && result[input].result.rank() == binding.result.rank();
    };
    if (demand.blocks) return true;
    // What moves the channels anyway can as well put them in blocks.
    return keeps_channels(binding) ? std::ranges::any_of(binding.inputs, is_blocked) : demand.is_image;
  }

  void add(Graph& result, ValueId value) {
    Binding binding = graph_[value];
    std::optional<size_t> image;
    if (slides_over_image(binding)) {
      const ChannelGroups groups = channel_groups(binding);
      if (needs_blocks(binding, groups) && !demands_[value].stays_row_major) image = groups.image;
    }
    for (size_t n = 0; n < binding.inputs.size(); ++n) {
      const Forms& input = forms_[binding.inputs[n]];
      binding.inputs[n] = reads_row_major(binding) ? input.row_major : n == image ? input.blocks : input.own;
    }

    const Demand& demand = demands_[value];
    const bool can_block = channels_of(binding) > 0 && !binding.is_constant();
    const IndexMap blocks = can_block ? channel_blocks(binding.result.rank(), block_of(value)) : IndexMap{};
    const bool is_blocked = can_block && computes_in_blocks(result, binding, demand);
    if (is_blocked) binding.layout = blocks;
    const ValueId own = result.add(std::move(binding));
    forms_.push_back({own, is_blocked && demand.row_major ? convert(result, own, {}) : own,
                      can_block && !is_blocked && demand.blocks ? convert(result, own, blocks) : own});
  }

  const Graph& graph_;
  const Target& target_;
  std::vector<Demand> demands_;
  std::vector<Forms> forms_;
};

}  // namespace

Graph choose_layouts(const Graph& graph, const Target& target) { return LayoutChooser(graph, target).run(); }

}  // namespace tw
