// The rules, by kind of computation. Each calls the primitives that a user would.
#pragma once

#include "autoschedule/nest.h"

namespace tw {

/// The blocks of `pending` whose results flow only into its last one, in order, and that one.
std::vector<BlockName> stages_feeding_last(const Kernel& kernel, const std::vector<BlockName>& pending);

/// Inlines each stage that is cheaper to compute again than to store, but no operand of a contraction.
void inline_cheap_stages(Kernel& kernel);

/// The two loads whose product a block sums, or nothing.
std::vector<Expr> operands_of(const Block& block);

/// How many neighbouring values of `axis` read the same element in `load`: all, those of one group, or 1.
int64_t sharing(const Expr& load, const BlockAxis& axis);

/// Whether `block` sums products in which each of two operands serves several results: a matrix product or a
/// convolution that mixes channels.
bool is_contraction(const Kernel& kernel, const BlockName& block);

/// Gives a contraction a tile of accumulators in registers, packs its operands, and fuses its epilogue.
/// Returns the blocks that it has scheduled: none, with the kernel unchanged, if its lanes are better laid
/// along the sum.
std::vector<BlockName> schedule_contraction(Kernel& kernel, const BlockName& block);

/// The same for dot products of bytes, on a DSP, which takes one operand in a scalar register. Returns no
/// block for any other machine or computation.
std::vector<BlockName> schedule_scalar_dots(Kernel& kernel, const BlockName& block);

/// Schedules a sum in which each term scales a few dot products of bytes, as with weights that are quantised
/// in groups. Returns no block for any other computation.
std::vector<BlockName> schedule_grouped_dots(Kernel& kernel, const BlockName& block);

/// Whether a reduction is better vectorised across its results than along what it reduces.
bool prefers_spatial_lanes(const Kernel& kernel, const BlockName& block);

/// For such a reduction (depthwise convolution, pooling, sums of columns): a few vectors of results at a
/// time, and its epilogue. Returns the blocks that it has scheduled.
std::vector<BlockName> schedule_stencil(Kernel& kernel, const BlockName& block);

/// The part of a stage that a row needs: where the subscript number `dim` is row // divisor.
struct Slice {
  size_t dim;
  int64_t divisor;

  bool operator==(const Slice&) const = default;
};
using Slices = NodeMap<Buffer, Slice>;

/// With the values of `axis`, of the last of `blocks`, as the rows: the results of which a row needs only a
/// slice.
Slices slices_along(const Kernel& kernel, const std::vector<BlockName>& blocks, const Var& axis);

/// Whether each row needs a slice of every block that no other row needs.
bool is_row_axis(const Kernel& kernel, const std::vector<BlockName>& blocks, const Var& axis);

/// Computes `blocks`, the last of which consumes all the others, one row at a time: softmax, norms, sums of
/// rows.
void schedule_rows(Kernel& kernel, std::vector<BlockName> blocks);

/// Whether a block picks one of several formulas by the value of a short axis.
bool has_cases(const Kernel& kernel, const BlockName& block);

/// Unrolls those axes in `blocks`, the last of which consumes all the others, and runs them all on one small
/// tile at a time. False, with the kernel unchanged, if they have no such axis, or no other for the lanes.
bool schedule_cases(Kernel& kernel, const std::vector<BlockName>& blocks);

/// Vectorises a block with no reduction. With no `attach`, the loop that it stands in, also shares it among
/// threads.
void schedule_map(Kernel& kernel, const BlockName& block, const Var& attach = {});

}  // namespace tw
