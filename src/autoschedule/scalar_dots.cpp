// Sums of dot products of bytes, on a machine that does those fastest between a vector and a scalar register:
//
//   for band, panel:                     shared among threads
//     for k...:                          the whole reduction, its inner loops unrolled
//       for row, vector, lane:           registers
//         total[band, row, panel, vector, lane] += dot(A[k..., panel, vector, lane], B[band, row, k...])
//     the consumer, on those registers
//
// The lanes lie along the last axis, and the rows along the one before. For a convolution, A is the image and
// B the weights; for a matrix product it is the other way about. The consumer may take several rows for each
// of its own.
#include <algorithm>

#include "autoschedule/rules.h"
#include "autoschedule/tile.h"
#include "ir/byte_dot.h"
#include "support/error.h"
#include "support/integer.h"

namespace tw {
namespace {

constexpr int64_t kSlots = 4;
constexpr int64_t kDotsInPacket = 2;
/// The first and last packets of a loop's body are not full, so it is made about this long.
constexpr int64_t kDotsInBody = 448;
/// Where the vectors are weights, LLVM would load them so early in a longer body that they spill.
constexpr int64_t kLoadsInBody = 128;
constexpr int64_t kMostRows = 12;
constexpr int64_t kMostVectors = 8;

class ScalarDots {
 public:
  ScalarDots(Kernel& kernel, BlockName block)
      : kernel_(kernel), block_(std::move(block)), lanes_(kernel.target->lanes(kInt32)) {}

  /// Returns the blocks that it has scheduled: none, if the rule does not apply.
  std::vector<BlockName> schedule() {
    if (!recognise()) return {};
    const Shape totals = kernel_.result_of(block_)->shape;
    const std::vector<BlockName> consumers = kernel_.consumers_of(block_);
    const bool packs_rows = consumers.size() == 1 && takes_rows(consumers[0], totals);
    const BlockName consumer = packs_rows ? consumers[0] : prepare_epilogue(kernel_, block_);
    const int64_t rows_each = packs_rows ? 4 : 1;
    choose_tile(*const_int(totals.end()[-2]), *const_int(totals.back()), rows_each);

    Nest outer(kernel_, consumer);
    const std::vector<Var> loops = outer.loops();
    const auto [band, row] = outer.split(loops.end()[-2], rows_ / rows_each);
    const auto [vectors, lane] = outer.split(loops.back(), lanes_);
    const auto [panel, vector] = outer.split(vectors, vectors_);
    const std::vector<Var> tiles = joined({{loops.begin(), loops.end() - 2}, {band, panel}});
    outer.order_innermost(joined({tiles, {row, vector, lane}}));
    const bool is_threaded = is_worth_threads(kernel_.work_of(block_)) && outer.size(tiles) > 1;
    const Var tasks = outer.fuse(tiles);

    lay_out_constants();
    kernel_.sch.compute_at(block_, tasks, true);
    schedule_sum(tasks);
    kernel_.sch.vectorize(lane);
    for (const Var& loop : {row, vector}) kernel_.sch.unroll(loop);
    if (is_threaded) kernel_.sch.parallel(tasks);
    return {block_, consumer};
  }

 private:
  bool recognise() {
    const Block block = kernel_.sch.get(block_);
    const Store& store = *block.body.as<Store>();
    const auto is_static = [](const BlockAxis& axis) { return const_int(axis.extent).has_value(); };
    if (!kernel_.is_reduction(block_) || store.indices.size() < 2 ||
        !std::ranges::all_of(block.axes, is_static))
      return false;
    lane_axis_ = Var::from(store.indices.back());
    row_axis_ = Var::from(store.indices.end()[-2]);
    value_ = store.value;
    dots_ = dots_in(value_);
    for (const BlockAxis& axis : block.axes) facts_.bind(axis.var, axis.extent);
    return lane_axis_ && row_axis_ && !dots_.empty() &&
           4 * *const_int(store.buffer->shape.back()) >= lanes_ &&
           std::ranges::all_of(dots_, [&](const ByteDot& dot) {
             const std::vector<Expr> loads = loads_in(dot.a);
             return !dot.is_signed && !uses(dot.b, lane_axis_) && loads.size() == 1 &&
                    uses(loads[0].as<Load>()->indices.back(), lane_axis_);
           });
  }

  Buffer vector_source() const { return loads_in(dots_[0].a)[0].as<Load>()->buffer; }
  bool streams_weights() const { return kernel_.is_constant(vector_source()); }

  /// Whether each row of `consumer` is made of four of the totals', as words are of bytes.
  bool takes_rows(const BlockName& consumer, const Shape& totals) const {
    const Shape& own = kernel_.result_of(consumer)->shape;
    return !kernel_.is_reduction(consumer) && !kernel_.is_parameter(kernel_.result_of(block_)) &&
           own.size() == totals.size() && const_int(own.end()[-2] * 4) == const_int(totals.end()[-2]) &&
           const_int(own.back()) == const_int(totals.back());
  }

  /// Whether each run of `rows` rows reads the same vectors, as those of one group of a convolution do.
  bool share_vectors(int64_t rows, int64_t all_rows) const {
    const Var band("band");
    const Var row("row");
    const Analyzer facts =
        facts_.with(band, ceil_div(all_rows, rows)).with(row, rows).with(band * rows + row < all_rows);
    return !uses(facts.simplify(substitute(loads_in(dots_[0].a)[0], {{row_axis_, band * rows + row}})), row);
  }

  /// The tile that takes the fewest packets. A packet has room for two products and two other instructions.
  void choose_tile(int64_t all_rows, int64_t columns, int64_t rows_each) {
    const int64_t all_vectors = ceil_div(columns, lanes_);
    const auto packets = [&](int64_t rows, int64_t vectors) {
      if (rows == 0 || vectors == 0) return 0.0;
      // An unaligned load takes two slots, and its address a third.
      const int64_t loads = vectors * (streams_weights() ? 1 : 3) + ceil_div(rows, 2);
      const double least =
          std::max({static_cast<double>(rows * vectors) / kDotsInPacket, static_cast<double>(vectors),
                    static_cast<double>(rows * vectors + loads) / kSlots});
      return least + 0.02 * static_cast<double>(loads);
    };
    // A term of several products needs as many registers again for their sums.
    const int64_t registers =
        dots_.size() > 1 ? kernel_.target->vector_registers / 4 : kernel_.target->vector_registers - 2;
    double fewest = 1e300;
    rows_ = rows_each;
    for (int64_t rows = rows_each; rows <= std::min(all_rows, kMostRows); rows += rows_each) {
      if (!share_vectors(rows, all_rows)) continue;
      for (int64_t vectors = 1; vectors <= std::min(all_vectors, kMostVectors); ++vectors) {
        if (rows * vectors + (rows > 1 && dots_.size() == 1 ? 2 * vectors : 0) > registers) break;
        const auto band = [&](int64_t height) {
          const int64_t whole = all_vectors / vectors;
          return static_cast<double>(whole) * packets(height, vectors) +
                 packets(height, all_vectors % vectors);
        };
        const int64_t bands = all_rows / rows;
        // Totals that are no wider than a ragged row do not lie in whole vectors, and so not in registers.
        if (all_rows > 1 && vectors > 1 && vectors * lanes_ > columns) break;
        // An edge is more code to compile and to fetch.
        const double cost = (static_cast<double>(bands) * band(rows) + band(all_rows % rows)) *
                            (all_rows % rows != 0 ? 1.03 : 1) * (all_vectors % vectors != 0 ? 1.02 : 1);
        if (cost < fewest) std::tie(fewest, rows_, vectors_) = std::tuple(cost, rows, vectors);
      }
    }
    std::vector<int64_t> heights = up_to(std::min(all_rows, kMostRows), rows_each);
    std::erase_if(heights, [&](int64_t rows) { return !share_vectors(rows, all_rows); });
    rows_ = kernel_.choices.choose("rows", rows_, heights);
    const int64_t fitting = std::clamp<int64_t>(registers / rows_, 1, std::min(all_vectors, kMostVectors));
    vectors_ = kernel_.choices.choose("vectors", std::min(vectors_, fitting), up_to(fitting));
  }

  /// What one tile reads of each constant lies together, in the order in which it is read.
  void lay_out_constants() {
    for (const Expr& expr : loads_in(value_)) {
      const Load& load = *expr.as<Load>();
      if (!kernel_.is_constant(load.buffer)) continue;
      IndexMap map;
      std::vector<Expr> outside;
      std::vector<Expr> inside;
      for (const Expr& index : load.indices) {
        const Var i = map.inputs.emplace_back(fmt::format("i{}", map.inputs.size()));
        const int64_t tile = index.same_as(lane_axis_)  ? vectors_ * lanes_
                             : index.same_as(row_axis_) ? rows_
                                                        : 0;
        (tile > 0 ? outside : map.outputs).push_back(tile > 0 ? i / tile : Expr(i));
        if (tile > 0) inside.push_back(i % tile);
      }
      map.outputs.insert(map.outputs.begin(), outside.begin(), outside.end());
      map.outputs.insert(map.outputs.end(), inside.begin(), inside.end());
      if (!inside.empty()) kernel_.set_layout(load.buffer, map);
    }
  }

  void schedule_sum(const Var& tasks) {
    Nest nest(kernel_, block_, tasks);
    // There is a loop for each axis, in order.
    const auto rank = std::ssize(kernel_.result_of(block_)->shape);
    std::vector<Var> reduce(nest.loops().begin() + rank, nest.loops().end());
    const Var lane = nest.split(nest.loops()[rank - 1], lanes_).second;
    const std::vector<Var> spatial = without(nest.loops(), reduce);
    const std::vector<Var> unrolled = without(spatial, {lane});

    int64_t room =
        dots_.size() > 1 ? 1 : (streams_weights() ? kLoadsInBody : kDotsInBody) / (rows_ * vectors_);
    room =
        kernel_.choices.choose("unrolled_steps", room, doublings(1, std::min(4 * room, nest.size(reduce))));
    size_t rolled = reduce.size();
    for (; rolled > 0 && nest.size(reduce[rolled - 1]) <= room; --rolled)
      room /= nest.size(reduce[rolled - 1]);
    while (rolled > 0 && room > 1 && nest.size(reduce[rolled - 1]) % room != 0) --room;
    if (rolled > 0 && room > 1) {
      const auto [steps, step] = nest.split(reduce[rolled - 1], room);
      reduce[rolled - 1] = steps;
      reduce.insert(reduce.begin() + static_cast<ptrdiff_t>(rolled), step);
    }
    nest.order_innermost(joined({reduce, spatial}));
    if (rolled > 0 && streams_weights()) fetch_ahead(nest, reduce, rolled, spatial);
    kernel_.sch.vectorize(lane);
    for (const Var& loop : unrolled) kernel_.sch.unroll(loop);
    kernel_.sch.decompose_reduction(block_, reduce.front());
    for (size_t n = rolled; n < reduce.size(); ++n) kernel_.sch.unroll(reduce[n]);
  }

  /// Vectors of weights come from memory, so each turn of the loop asks for those of the turn after next.
  void fetch_ahead(const Nest& nest, const std::vector<Var>& reduce, size_t rolled,
                   const std::vector<Var>& spatial) {
    const Buffer weights = vector_source();
    const Var& loop = reduce[rolled - 1];
    VarMap ahead{{loop, loop + 2}};
    for (const Var& inner :
         joined({{reduce.begin() + static_cast<ptrdiff_t>(rolled), reduce.end()}, spatial}))
      ahead[inner] = 0;
    const std::vector<Touch> touches = nest.touches();
    const auto touch =
        std::ranges::find_if(touches, [&](const Touch& each) { return each.buffer.same_as(weights); });
    kernel_.prefetch(loop, weights, simplify(substitute(touch->position, ahead)));
  }

  Kernel& kernel_;
  BlockName block_;
  int64_t lanes_;
  Expr value_;
  std::vector<ByteDot> dots_;
  Analyzer facts_;
  Var lane_axis_;
  Var row_axis_;
  int64_t rows_ = 1;
  int64_t vectors_ = 1;
};

}  // namespace

std::vector<BlockName> schedule_scalar_dots(Kernel& kernel, const BlockName& block) {
  return kernel.target->is_hexagon() ? ScalarDots(kernel, block).schedule() : std::vector<BlockName>();
}

}  // namespace tw
