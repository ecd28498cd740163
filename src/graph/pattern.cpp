#include "graph/pattern.h"

#include <algorithm>

#include "arith/analyzer.h"
#include "ir/equality.h"
#include "ir/visit.h"

namespace tw {
namespace {

bool uses_axis(const Load& load, const Var& axis) {
  return std::ranges::any_of(load.indices, [&](const Expr& index) { return uses(index, axis); });
}

/// Whether `index` slides along the stage's axis `d`, as h * stride + kh does.
bool slides(const Expr& index, const Definition& definition, size_t d) {
  return d < definition.axes.size() && uses(index, definition.axes[d]) &&
         std::ranges::any_of(definition.reduce_axes, [&](const Axis& axis) { return uses(index, axis); });
}

/// The load by which a stage slides over an image of the shape (n, c, ...), or null.
const Load* window_load(const Tensor& stage) {
  for (const Load* load : loads_of(stage)) {
    if (stage.rank() < 3 || std::ssize(load->indices) != stage.rank()) continue;
    bool all = true;
    for (int64_t d = 2; d < stage.rank(); ++d) all = all && slides(load->indices[d], *stage.definition(), d);
    if (all) return load;
  }
  return nullptr;
}

Pattern classify_reduction(const Tensor& stage) {
  if (window_load(stage)) return Pattern::Window;
  const Definition& definition = *stage.definition();
  for (const Load* load : loads_of(stage)) {
    for (int64_t d = 0; d < stage.rank(); ++d) {
      const auto slides_here = [&](const Expr& index) { return slides(index, definition, d); };
      const bool is_reread =
          !uses_axis(*load, definition.axes[d]) || std::ranges::any_of(load->indices, slides_here);
      if (is_reread && !is_const(stage.dim(d), 1)) return Pattern::Contraction;
    }
  }
  return Pattern::Reduction;
}

/// Whether a stage cuts `image` into patches, as image[n, c, tile_h * 4 + i, tile_w * 4 + j] does.
bool cuts_patches(const Tensor& stage, const Tensor& image) {
  const auto mixes_axes = [](const Expr& index) { return variables_in(index).size() > 1; };
  return stage.rank() == 2 * image.rank() - 2 && std::ranges::any_of(loads_of(stage), [&](const Load* load) {
           return load->buffer.same_as(image) && image.rank() > 2 &&
                  std::all_of(load->indices.begin() + 2, load->indices.end(), mixes_axes);
         });
}

bool is_pointwise(const Load& load, const Tensor& stage) {
  const int64_t skipped = stage.rank() - std::ssize(load.indices);
  if (skipped < 0) return false;
  for (size_t d = 0; d < load.indices.size(); ++d) {
    const bool follows = load.indices[d].same_as(stage.definition()->axes[skipped + d]) &&
                         same_size(load.buffer->shape[d], stage.shape()[skipped + d]);
    if (!follows && !(is_const(load.buffer->shape[d], 1) && is_const(load.indices[d], 0))) return false;
  }
  return true;
}

bool keeps_order(const Load& load, const Tensor& view) {
  const Shape& source = load.buffer->shape;
  const Index axes(view.definition()->axes.begin(), view.definition()->axes.end());
  const Index expected = index_before_reshape(source, view.shape(), axes);
  VarMap unit_axes;
  for (int64_t d = 0; d < view.rank(); ++d) {
    if (is_const(view.dim(d), 1)) unit_axes[view.definition()->axes[d]] = 0;
  }
  for (size_t d = 0; d < source.size(); ++d) {
    if (is_const(source[d], 1)) continue;
    if (!equal(substitute(load.indices[d], unit_axes), substitute(expected[d], unit_axes))) return false;
  }
  return same_size(element_count(source), element_count(view.shape()));
}

}  // namespace

bool same_size(const Expr& a, const Expr& b) {
  if (a.as<IntImm>() && b.as<IntImm>()) return const_int(a) == const_int(b);
  return equal(a, b) || can_prove(a == b);
}

bool same_shape(const Shape& a, const Shape& b) { return std::ranges::equal(a, b, same_size); }

std::vector<const Load*> loads_of(const Tensor& stage) {
  std::vector<const Load*> loads;
  for_each_expr(stage.definition()->value, [&](const Expr& e) {
    if (const auto* load = e.as<Load>()) loads.push_back(load);
  });
  return loads;
}

Pattern classify(const std::vector<Tensor>& parameters, const Tensor& result) {
  const std::vector<Tensor> stages = stages_of({result});
  const auto* copy = result.definition()->value.as<Load>();
  if (copy && parameters.size() == 1 && stages.size() == 1 && result.definition()->reduce_axes.empty()) {
    return keeps_order(*copy, result) ? Pattern::Reshape : Pattern::View;
  }
  Pattern pattern = Pattern::Elementwise;
  for (const Tensor& stage : stages) {
    if (!stage.definition()->reduce_axes.empty()) {
      pattern = std::max(pattern, classify_reduction(stage));
    } else if (!std::ranges::all_of(loads_of(stage),
                                    [&](const Load* l) { return is_pointwise(*l, stage); })) {
      pattern = std::max(pattern, Pattern::Injective);
    }
  }
  const bool is_image =
      pattern == Pattern::Contraction && !parameters.empty() && result.rank() == parameters[0].rank();
  return is_image && cuts_patches(stages.front(), parameters[0]) ? Pattern::Window : pattern;
}

Index index_before_reshape(const Shape& source, const Shape& shape, const Index& index) {
  // Dimensions of 1 play no part.
  std::vector<size_t> from;
  std::vector<size_t> to;
  for (size_t d = 0; d < source.size(); ++d) {
    if (!is_const(source[d], 1)) from.push_back(d);
  }
  for (size_t d = 0; d < shape.size(); ++d) {
    if (!is_const(shape[d], 1)) to.push_back(d);
  }
  // Where the shortest runs of dimensions that start at `i` and `j` and hold as many elements end.
  const auto match_runs = [&](size_t i, size_t j) {
    Expr source_count = 1;
    for (size_t i_end = i + 1; i_end < from.size(); ++i_end) {
      source_count = source_count * source[from[i_end - 1]];
      Expr count = 1;
      for (size_t j_end = j + 1; j_end < to.size(); ++j_end) {
        count = count * shape[to[j_end - 1]];
        if (same_size(source_count, count)) return std::pair(i_end, j_end);
      }
    }
    return std::pair(from.size(), to.size());
  };

  Index result(source.size(), 0);
  for (size_t i = 0, j = 0; i < from.size();) {
    const auto [i_end, j_end] = match_runs(i, j);
    Expr position = 0;
    for (; j < j_end; ++j) position = position * shape[to[j]] + index[to[j]];
    Expr stride = 1;
    for (size_t k = i_end; k-- > i;) {
      result[from[k]] = k == i ? position / stride : position / stride % source[from[k]];
      stride = stride * source[from[k]];
    }
    i = i_end;
  }
  return result;
}

std::optional<double> count_points(const Tensor& stage) {
  Shape extents = stage.shape();
  for (const Axis& axis : stage.definition()->reduce_axes) extents.push_back(axis.extent);
  double points = 1;
  for (const Expr& extent : extents) {
    if (!extent.as<IntImm>()) return std::nullopt;
    // An empty loop counts as one step, since those outside it still run.
    points *= static_cast<double>(std::max<int64_t>(*const_int(extent), 1));
  }
  return points;
}

std::optional<double> count_steps(const Tensor& result) {
  double steps = 0;
  for (const Tensor& stage : stages_of({result})) {
    const auto points = count_points(stage);
    if (!points) return std::nullopt;
    steps += *points;
  }
  return steps;
}

ChannelGroups channel_groups(const Binding& window) {
  for (const Tensor& stage : stages_of({window.result})) {
    const Load* load = window_load(stage);
    if (!load) continue;
    Tensor source(load->buffer);
    while (source.definition() && !loads_of(source).empty())
      source = Tensor(loads_of(source).front()->buffer);
    // An empty image is all padding.
    if (source.definition()) return {0, 0};
    const size_t image =
        std::ranges::find_if(window.parameters, [&](const Tensor& t) { return t.same_as(source); }) -
        window.parameters.begin();
    Expr group_size = 1;
    Shape terms;
    for (const Axis& axis : stage.definition()->reduce_axes) {
      terms.push_back(axis.extent);
      if (uses(load->indices[1], axis)) group_size = axis.extent;
    }
    return {image, const_int(load->buffer->shape[1] / group_size).value_or(0),
            Affine::of(load->indices.back()).coefficient_of(stage.definition()->axes.back()), terms};
  }
  return {0, 1};  // It works on patches, and mixes all their channels.
}

}  // namespace tw
