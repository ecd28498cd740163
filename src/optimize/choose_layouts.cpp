#include <algorithm>

#include "autoschedule/autoschedule.h"
#include "autoschedule/kernel.h"
#include "graph/pattern.h"
#include "ir/visit.h"
#include "optimize/pack_weights.h"
#include "optimize/passes.h"
#include "support/integer.h"

namespace tw {
namespace {

constexpr int64_t kManyPlanes = 16;
constexpr double kUsesToRepayBlocks = 40;
/// To move an element into blocks or out of them, if the image fits in the second cache, and if not.
constexpr double kNearConversionCycles = 0.8;
constexpr double kFarConversionCycles = 2;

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
  bool stays_row_major = false;  ///< It does better without blocks, and reads none.
  bool comes_in_blocks = false;  ///< Unless its users have their way.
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
      const auto is_blocked = [&](ValueId input) { return demands_[input].comes_in_blocks; };
      demands_[value].comes_in_blocks =
          binding.pattern == Pattern::Window ||
          (keeps_layout(binding.pattern) && std::ranges::any_of(binding.inputs, is_blocked));
      if (!slides_over_image(binding)) continue;
      const ChannelGroups groups = channel_groups(binding);
      const ValueId image = binding.inputs[groups.image];
      if (is_faster_in_planes(value, groups)) {
        stay_row_major(value);
      } else if (needs_blocks(binding, groups)) {
        demands_[image].blocks = true;
      } else if (groups.count > 1) {
        for (ValueId side : {image, value}) {
          demands_[side].one_block |= channels_of(graph[side]) / groups.count % block_of(side) != 0;
        }
      }
    }
    if (!target.is_gpu() && !target.is_hexagon()) leave_blocks_while_small();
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

  /// An image that is enlarged only to be read in planes had better leave its blocks before that.
  void leave_blocks_while_small() {
    const auto pixels = [&](ValueId value) {
      const Shape& shape = graph_[value].shape();
      return channels_of(graph_[value]) == 0 ? 0 : estimate(element_count({shape.begin() + 2, shape.end()}));
    };
    for (ValueId value = graph_.size(); value-- > 0;) {
      const Binding& binding = graph_[value];
      const auto is_smaller = [&](ValueId input) { return pixels(input) < pixels(value); };
      if (binding.pattern != Pattern::Injective || !demands_[value].row_major ||
          !std::ranges::all_of(binding.inputs, is_smaller))
        continue;
      stay_row_major(value);
    }
  }

  void stay_row_major(ValueId value) {
    demands_[value].stays_row_major = true;
    demands_[value].comes_in_blocks = false;
    for (ValueId input : graph_[value].inputs) demands_[input].row_major = true;
  }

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

  /// Whether its lanes had better lie along the lines of each plane than along the channels: if too few
  /// channels would fill them, or if converting the images into blocks and back would take longer than it
  /// saves.
  bool is_faster_in_planes(ValueId value, const ChannelGroups& groups) const {
    const Binding& window = graph_[value];
    const ValueId image = window.inputs[groups.image];
    const bool is_filter = is_channelwise(window, groups);
    const int64_t width = const_int(window.shape().back()).value_or(0);
    const int64_t in_group = channels_of(window) / groups.count;
    if (target_.is_gpu() || target_.is_hexagon() || groups.stride == 0 || groups.stride > 2 || width == 0 ||
        in_group == 0 || (!is_filter && graph_[image].dtype() != kFloat32))
      return false;
    const auto count = [](const Shape& shape) { return static_cast<double>(estimate(element_count(shape))); };
    const auto vector_steps = [&](int64_t side) {
      return count(window.shape()) * count(groups.terms) / static_cast<double>(side) *
             static_cast<double>(ceil_div(side, target_.lanes(kFloat32)));
    };
    const auto conversion = [&](ValueId of, bool is_needed) {
      const double elements = is_needed ? count(graph_[of].shape()) : 0;
      return elements * (4 * elements <= static_cast<double>(target_.l2_bytes) ? kNearConversionCycles
                                                                               : kFarConversionCycles);
    };
    const bool is_blocked = demands_[image].comes_in_blocks;
    const double in_blocks = vector_steps(is_filter ? groups.count : in_group) / target_.fma_per_cycle +
                             conversion(image, !is_blocked && needs_blocks(window, groups)) +
                             conversion(value, demands_[value].row_major);
    // A line is loaded unaligned, and perhaps shuffled, for as many channels as share it in registers; or in
    // a filter, for the lines of the result that it lies under.
    const bool shares_lines = is_filter && groups.stride == 1 && window.result.rank() > 3;
    const int64_t sharers = shares_lines
                                ? std::min<int64_t>(estimate(groups.terms[window.result.rank() - 4]), 4)
                                : std::min<int64_t>(in_group, target_.vector_registers > 16 ? 16 : 6);
    const double loads = 1.5 * static_cast<double>(groups.stride) / static_cast<double>(sharers);
    // The lines of many planes leave the first cache, and nothing fetches them ahead.
    const int64_t planes = channels_of(graph_[image]) / groups.count;
    const double waiting = planes > 4 * kManyPlanes ? static_cast<double>(planes) / count(groups.terms) : 0;
    const double in_planes =
        vector_steps(width) * (1.1 / target_.fma_per_cycle + loads / target_.loads_per_cycle + waiting) +
        conversion(image, is_blocked) + conversion(value, !demands_[value].row_major);
    return in_planes < in_blocks;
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
    if (!keeps_layout(binding.pattern) || demand.row_major) return false;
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
      binding.inputs[n] = reads_row_major(binding) || demands_[value].stays_row_major ? input.row_major
                          : n == image                                                ? input.blocks
                                                                                      : input.own;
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
