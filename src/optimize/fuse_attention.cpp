#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "arith/analyzer.h"
#include "autoschedule/gpu/tensor_core_tile.h"
#include "autoschedule/nest.h"
#include "graph/pattern.h"
#include "ops/attention.h"
#include "ops/common.h"
#include "optimize/fusions.h"
#include "optimize/passes.h"
#include "optimize/rewriter.h"
#include "support/integer.h"

namespace tw {
namespace {

/// A task's queries and sums must stay in the first cache, or near it.
constexpr int64_t kMostChannels = 256;
/// On a GPU they stay in registers, and two steps of keys and values take this much shared memory.
constexpr int64_t kMostGpuChannels = 128;
constexpr int64_t kFewGpuRows = 4;
constexpr int64_t kGpuSharedBytes = 64 << 10;
constexpr size_t kMostSteps = 8;
constexpr size_t kMostViews = 8;
/// Each key of a tile has an address of its own.
constexpr int64_t kMostKeys = 8;
constexpr int64_t kMostVectors = 4;
constexpr int64_t kMostValueRows = 12;

AttentionTile choose_tile(const Attention& attention, const Target& target) {
  const int64_t rows = estimate(attention.rows) * attention.sharing;
  const int64_t keys = estimate(attention.keys);
  const int64_t spare = target.is_arm() ? 8 : 1;  // As for any tile of a product.
  const auto fitting = [&](int64_t vectors) { return (target.vector_registers - vectors - spare) / vectors; };
  AttentionTile tile{.lanes = target.lanes(kFloat32)};
  double fewest = INFINITY;
  for (int64_t vectors = 1; vectors <= (const_int(attention.rows) ? kMostVectors : 2); ++vectors) {
    const int64_t count = std::min({kMostKeys, fitting(vectors), keys});
    const auto loads = static_cast<double>(vectors + count);
    const double step = std::max({static_cast<double>(vectors * count) / target.fma_per_cycle,
                                  loads / target.loads_per_cycle, 4.0}) +
                        0.1 * loads;
    const double cycles =
        step * static_cast<double>(ceil_div(rows, vectors * tile.lanes) * ceil_div(keys, count));
    if (cycles < fewest) std::tie(fewest, tile.vectors, tile.keys) = std::tuple(cycles, vectors, count);
  }
  const int64_t height = tile.vectors * tile.lanes;
  tile.block = round_up(target.l1_bytes / 4 / (height * kFloat32.bytes()), tile.keys);
  const int64_t vectors = ceil_div(attention.width, tile.lanes);
  tile.value_vectors = ceil_div(vectors, ceil_div(vectors, target.vector_registers / 8));
  tile.value_rows = std::min({kMostValueRows, fitting(tile.value_vectors), rows});
  while (rows > tile.value_rows && height % tile.value_rows != 0) --tile.value_rows;
  // What one task alone reads is likely a cache from an earlier run, and far away.
  tile.line = rows <= height ? target.cache_line_bytes / kFloat32.bytes() : 0;
  tile.is_threaded =
      is_worth_threads(static_cast<double>(estimate(element_count(attention.batch))) *
                       static_cast<double>(estimate(attention.rows) * keys * attention.depth) * 4);
  return tile;
}

TensorCoreAttention choose_warps(const Attention& attention, DataType dtype, const Target& target) {
  constexpr int64_t kWarpRows = 16;
  const int64_t rows = estimate(attention.rows) * attention.sharing;
  const int64_t heads = estimate(element_count(attention.batch)) / attention.sharing;
  const bool fills_gpu =
      rows > 2 * kWarpRows && heads * ceil_div(rows, 4 * kWarpRows) >= target.gpu.units / 2;
  const bool is_narrow = std::max(attention.depth, attention.width) <= kMostGpuChannels / 2;
  return {dtype, fills_gpu ? 4 : 2, 64, is_narrow ? 2 : 1};
}

/// The formula of a binding of one stage at `index`, with `operand(n, subscripts)` for each load.
Expr formula_at(const Binding& binding, const Index& index, FunctionRef<Expr(size_t, const Index&)> operand) {
  const Definition& definition = *binding.result.definition();
  VarMap point;
  for (size_t d = 0; d < index.size(); ++d) point[definition.axes[d]] = index[d];
  const auto expand = [&](const auto& self, const Expr& expr) -> Expr {
    const auto* load = expr.as<Load>();
    if (!load) {
      return expr.as<Variable>() ? substitute(expr, point)
                                 : map_children(expr, [&](const Expr& child) { return self(self, child); });
    }
    const auto input =
        std::ranges::find_if(binding.parameters, [&](const Tensor& t) { return t.same_as(load->buffer); });
    return operand(input - binding.parameters.begin(), substitute(load->indices, point));
  };
  return expand(expand, definition.value);
}

bool is_all_zeros(const Rewriter& out, ValueId value) {
  const Binding& binding = out[value];
  if (binding.op == "cast" || binding.op == "expand") return is_all_zeros(out, binding.inputs[0]);
  return binding.is_constant() && std::ranges::all_of(numbers_of(binding), [](double x) { return x == 0; });
}

/// The bindings from the first product to the second, and the kernel that they make.
class Match {
 public:
  Match(Rewriter& out, const Binding& second, const std::vector<int64_t>& uses, std::optional<DataType> half)
      : out_(out), half_(half), second_(second), uses_(uses), nodes_(second.nodes) {}

  bool find() {
    if (!is_plain_product(second_)) return false;
    ValueId value = second_.inputs[0];
    // A model of 16 bits may widen its softmax.
    if (out_[value].op == "cast" && take(value)) value = out_[value].inputs[0];
    if (const Binding& choice = out_[value]; choice.op == "where" && take(value)) {
      const Binding& test = out_[choice.inputs[0]];
      value = choice.inputs[2];
      attention_.clears_nans = test.op == "is_nan" && test.inputs[0] == value && take(choice.inputs[0]);
      if (test.result.rank() > 0 && is_const(test.result.dim(-1), 1) &&
          same_shape(choice.shape(), out_[value].shape()) && !attention_.clears_nans)
        blank_rows_ = choice.inputs[0];
      if (number_of(out_[choice.inputs[1]]) != 0 || (!attention_.clears_nans && !blank_rows_)) return false;
    }
    const Binding& softmax = out_[value];
    if (softmax.op != "softmax" || !take(value, attention_.clears_nans ? 2 : 1) ||
        (integer_attribute(softmax, "axis") + 1) % softmax.result.rank() != 0)
      return false;
    value = softmax.inputs[0];
    if (out_[value].op == "causal_mask" && take(value)) {
      attention_.reach = std::get<Expr>(out_[value].attributes.at("reach"));
      value = out_[value].inputs[0];
    }
    if (!find_steps(value) ||
        !same_shape(part(second_.shape(), 0, rank_ - 1), part(softmax.shape(), 0, softmax.result.rank() - 1)))
      return false;
    if (first_->dtype() != second_.dtype()) return false;
    attention_.batch = part(second_.shape(), 0, rank_ - 2);
    attention_.rows = second_.result.dim(-2);
    attention_.keys = softmax.result.dim(-1);
    attention_.depth = const_int(out_[first_->inputs[0]].result.dim(-1)).value_or(0);
    attention_.width = const_int(second_.result.dim(-1)).value_or(0);
    const auto is_shared = [&](ValueId x) {
      return out_[x].result.rank() < 3 || is_const(out_[x].result.dim(-3), 1);
    };
    if (rank_ > 2 && is_shared(first_->inputs[1]) && is_shared(second_.inputs[1]))
      attention_.sharing = const_int(attention_.batch.back()).value_or(1);
    // A warp takes 16 rows, and the rule for gemv serves a few better.
    if (half_ && can_prove(attention_.rows * attention_.sharing <= kFewGpuRows)) return false;
    return std::min(attention_.depth, attention_.width) > 0 &&
           std::max(attention_.depth, attention_.width) <= (half_ ? kMostGpuChannels : kMostChannels) &&
           const_int(attention_.keys).value_or(0) < INT32_MAX / 2;
  }

  ValueId build(const Target& target, const std::vector<int64_t>& order) {
    const AttentionTile tile = half_ ? AttentionTile() : choose_tile(attention_, target);
    attention_.order = order;
    if (blank_rows_) attention_.is_blank = broadcast(*blank_rows_);
    attention_.query = read(unscaled(first_->inputs[0]), false, false);
    attention_.key =
        read(unscaled(first_->inputs[1]), integer_attribute(*first_, "transpose_b") == 0, half_.has_value());
    attention_.value = read(second_.inputs[1], integer_attribute(second_, "transpose_b") != 0, true);
    attention_.score = [scale = scale_](const Expr& product, const Index&) {
      return scale == 1 ? product : product * scale;
    };
    for (const auto& [step, position] : steps_) add_step(*step, position, tile.vectors * tile.lanes);
    const Operator op{"attention", {}, [&](ArgumentReader& reader) {
                        parameters_ = reader.next<std::vector<Tensor>>();
                        return half_ ? tensor_core_attention(attention_,
                                                             choose_warps(attention_, *half_, target))
                                     : online_attention(attention_, tile);
                      }};
    return out_.cast(out_.graph.call(op, inputs_, {}, nodes_), second_.dtype());
  }

 private:
  bool suits(DataType dtype) const { return dtype == kFloat32 || dtype == half_; }

  bool is_plain_product(const Binding& binding) const {
    return binding.op == "matmul" && suits(binding.dtype()) &&
           integer_attribute(binding, "transpose_a") == 0 &&
           std::ranges::all_of(binding.inputs, [&](ValueId input) { return out_[input].result.rank() >= 2; });
  }

  /// Adds a value to the match, if nothing outside uses it.
  bool take(ValueId value, int64_t uses = 1) {
    if (value >= uses_.size() || uses_[value] != uses) return false;
    std::vector<std::string> nodes = out_[value].nodes;
    merge_nodes(nodes, nodes_);
    nodes_ = std::move(nodes);
    return true;
  }

  /// Follows elementwise operators back to the first product.
  bool find_steps(ValueId value, size_t depth = 0) {
    const Binding& binding = out_[value];
    if (is_plain_product(binding)) {
      first_ = &binding;
      steps_.clear();
      return take(value);
    }
    if (depth == kMostSteps || !is_alike_on_all_axes(binding) || !suits(binding.dtype()) ||
        stages_of({binding.result}).size() != 1)
      return false;
    for (size_t n = 0; n < binding.inputs.size(); ++n) {
      if (!same_shape(out_[binding.inputs[n]].shape(), binding.shape()) ||
          !find_steps(binding.inputs[n], depth + 1))
        continue;
      if (binding.op != "add" || !is_all_zeros(out_, binding.inputs[1 - n])) steps_.emplace_back(&binding, n);
      return take(value);
    }
    return false;
  }

  /// Moves a constant factor of the queries or the keys to their product, where it takes no kernel of its
  /// own.
  ValueId unscaled(ValueId operand) {
    const Binding& binding = out_[operand];
    if (binding.op == "transpose")
      return out_.call("transpose", {unscaled(binding.inputs[0])}, binding.attributes);
    const auto factor = binding.op == "multiply" ? number_of(out_[binding.inputs[1]]) : std::nullopt;
    if (!factor || !std::isnormal(static_cast<float>(scale_ * *factor)) ||
        !same_shape(out_[binding.inputs[0]].shape(), binding.shape()))
      return operand;
    scale_ *= *factor;
    merge_nodes(nodes_, binding.nodes);
    return binding.inputs[0];
  }

  /// The element of a value, as a load from an input of the kernel.
  Attention::Element stored(ValueId value) {
    if (std::ranges::count(inputs_, value) == 0) inputs_.push_back(value);
    const auto position = static_cast<size_t>(std::ranges::find(inputs_, value) - inputs_.begin());
    return [this, position](const Index& i) { return parameters_[position](i); };
  }

  Attention::Element broadcast(ValueId value) {
    return [shape = out_[value].shape(), element = stored(value)](const Index& i) {
      return element(broadcast_index(shape, i));
    };
  }

  Index through(const std::vector<const Binding*>& views, Index index) const {
    for (const Binding* view : views) {
      formula_at(*view, Index(index), [&](size_t, const Index& source) {
        index = source;
        return make_int(view->dtype(), 0);
      });
    }
    return index;
  }

  /// An operand of a product, read through its views. With `needs_runs`, its channels must be neighbours.
  Attention::Element read(ValueId operand, bool is_turned, bool needs_runs) {
    if (is_turned) operand = out_.turned(operand);
    const Shape shape = out_[operand].shape();
    std::vector<const Binding*> views;
    ValueId source = operand;
    for (; views.size() < kMostViews &&
           (out_[source].pattern == Pattern::View || out_[source].pattern == Pattern::Reshape);
         source = out_[source].inputs[0])
      views.push_back(&out_[source]);

    Analyzer facts;
    Index axes;
    for (const Expr& dim : shape) facts.bind(Var::from(axes.emplace_back(Var("i"))), dim);
    const auto position = [&](const Index& i) {
      return facts.simplify(flat_index(out_[source].shape(), through(views, i)));
    };
    if (needs_runs && !facts.can_prove(position(axes) == position(with_last(axes, 0)) + axes.back())) {
      views.clear();
      source = operand;
    }
    return [this, shape, views, element = stored(half_ ? out_.cast(source, *half_) : source)](
               const Index& i) { return element(through(views, broadcast_index(shape, i))); };
  }

  /// On a CPU, a bias or a mask that differs from row to row is turned, so that the lanes find it side by
  /// side. Layers that share it share that work too.
  Attention::Element read_beside_scores(ValueId value, int64_t tile_rows) {
    const Binding& binding = out_[value];
    if (binding.scalar()) return [scalar = binding.scalar()](const Index&) { return scalar; };
    const Shape shape = binding.shape();
    const auto rank = std::ssize(shape);
    if (half_ || rank < 2 || is_const(shape[rank - 2], 1)) return broadcast(value);
    const ValueId fill = out_.graph.add_constant(binding.dtype(), {}, allocate_constant(8));
    const ValueId padded =
        out_.call("pad", {out_.turned(value), fill},
                  {{"before", Shape(rank, 0)}, {"after", with_last(Shape(rank, 0), tile_rows)}});
    return [shape, element = stored(padded)](const Index& i) {
      Index own = broadcast_index(shape, i);
      std::swap(own.back(), own.end()[-2]);
      return element(own);
    };
  }

  /// The scores so far are the input number `position` of `step`.
  void add_step(const Binding& step, size_t position, int64_t tile_rows) {
    const auto before = attention_.score;
    // A division would take as long as the product. What follows is no more exact than the reciprocal.
    const double divisor = step.op == "divide" ? number_of(out_[step.inputs[1]]).value_or(0) : 0;
    if (position == 0 && std::isnormal(static_cast<float>(1 / divisor))) {
      attention_.score = [=](const Expr& product, const Index& i) {
        return before(product, i) * (1 / divisor);
      };
      return;
    }
    std::vector<Attention::Element> others(step.inputs.size());
    for (size_t n = 0; n < others.size(); ++n) {
      if (n != position) others[n] = read_beside_scores(step.inputs[n], tile_rows);
    }
    attention_.score = [before, others, position, &step](const Expr& product, const Index& i) {
      return cast(kFloat32, formula_at(step, i, [&](size_t n, const Index&) {
                    return n == position ? cast(step.parameters[n].dtype(), before(product, i))
                                         : others[n](i);
                  }));
    };
  }

  Rewriter& out_;
  std::optional<DataType> half_;  ///< On tensor cores, what they multiply.
  const Binding& second_;
  const int64_t rank_ = second_.compound ? 0 : second_.result.rank();
  const std::vector<int64_t>& uses_;
  const Binding* first_ = nullptr;
  std::optional<ValueId> blank_rows_;
  double scale_ = 1;
  std::vector<std::pair<const Binding*, size_t>> steps_;
  std::vector<std::string> nodes_;
  Attention attention_{};
  std::vector<ValueId> inputs_;
  std::vector<Tensor> parameters_;
};

}  // namespace

Graph fuse_attention(const Graph& graph, const Target& target, std::optional<DataType> precision) {
  const bool has_tensor_cores =
      has_room_for_tensor_cores(target) && target.gpu.shared_bytes >= kGpuSharedBytes;
  if ((!has_tensor_cores && (target.kind != TargetKind::Llvm || target.is_hexagon())) ||
      std::ranges::count(graph.bindings, "softmax", &Binding::op) == 0)
    return graph;
  const std::vector<int64_t> old_uses = count_uses(graph);
  std::map<ValueId, const Binding*> transposes;  // By their input, which nothing else uses.
  for (const Binding& binding : graph.bindings) {
    if (binding.op == "transpose" && old_uses[binding.inputs[0]] == 1)
      transposes[binding.inputs[0]] = &binding;
  }
  std::vector<int64_t> uses;  // Of the values that were kept as they were.
  const auto rule = [&](Rewriter& out, const Binding& binding, ValueId old) -> std::optional<ValueId> {
    const bool is_narrow = binding.op == "matmul" && binding.dtype().is_float() && binding.dtype().bits == 16;
    const auto half = !has_tensor_cores ? std::nullopt : is_narrow ? binding.dtype() : precision;
    Match match(out, binding, uses, half);
    if (has_tensor_cores != half.has_value() || !match.find()) {
      uses.resize(out.graph.size());
      uses.push_back(old_uses[old]);
      return std::nullopt;
    }
    const int64_t rank = binding.result.rank();
    std::vector<int64_t> order(rank);
    std::iota(order.begin(), order.end(), 0);
    if (transposes.contains(old)) {
      const auto wanted = normal_axes(integers_attribute(*transposes[old], "order"), rank);
      if (wanted.back() == rank - 1) order = wanted;
    }
    Shape back(rank);
    for (int64_t d = 0; d < rank; ++d) back[order[d]] = d;
    return out.call("transpose", {match.build(target, order)}, {{"order", back}});
  };
  return merge_common_subexpressions(simplify_operators(Rewriter::run(graph, rule)));
}

}  // namespace tw
