// The rules for GPUs. Each makes one kernel of some blocks, with the primitives that a user would call.
#pragma once

#include "autoschedule/rules.h"

namespace tw {

inline constexpr int64_t kTexel = 4;

/// Schedules every block.
void apply_gpu_rules(Kernel& kernel);

/// For a function that the rules cannot read: shares out as many outer loops of each nest as are independent.
void bind_outer_loops(Kernel& kernel);

/// A contraction with few rows: the threads of a block share the sum, and stream the other operand once. Like
/// the next two, it returns false if it does not apply, and may then have changed the kernel.
bool schedule_gpu_gemv(Kernel& kernel, const BlockName& block);

/// A contraction of float16 or bfloat16, if the target has tensor cores.
bool schedule_tensor_cores(Kernel& kernel, const BlockName& block);

/// Any other contraction, as a product of matrices with a tile of accumulators in each thread.
bool schedule_gpu_matmul(Kernel& kernel, const BlockName& block);

/// Gives each thread one vector of `last`, and the elements of `reductions` that it needs.
void schedule_gpu_threads(Kernel& kernel, const BlockName& last, const std::vector<BlockName>& reductions);

/// Gives each row of `last` to some threads, which share the `reductions` of that row: softmax, norms, long
/// sums. `rows` are loops of `last`.
void schedule_gpu_rows(Kernel& kernel, const BlockName& last, const std::vector<BlockName>& reductions,
                       const std::vector<Var>& rows);

// What the rules share.

/// Runs a rule on a copy, which takes the kernel's place unless the rule declines or a step is refused.
/// A refusal is noted as `loss`, if that is given.
bool attempt(Kernel& kernel, FunctionRef<bool(Kernel&)> rule, const char* loss = nullptr);

/// Inlines the stages that `block` reads, and theirs, as far as they are no reductions or results.
void inline_producers(Kernel& kernel, const BlockName& block);

/// Whether the first step of `loop` takes `touch` to the next element.
bool starts_contiguous(const Touch& touch, const Var& loop);

/// Lays out a constant that only `block` reads, by `load`, with one dimension for each of `digits`, which
/// speak of the block's axes. If the last is a texel's, and the target uses textures, it becomes one. Does
/// nothing unless the subscripts are plain axes.
void pack_by_digits(Kernel& kernel, const Block& block, const Load& load, const std::vector<Expr>& digits);

/// The layout of `rank` dimensions that puts number `dim` last.
IndexMap with_dimension_last(size_t rank, size_t dim);

/// Vectorises `along`, up to `lanes` at a time, and unrolls the nest's other loops.
void unroll_around_vector(Kernel& kernel, Nest& nest, const Var& along, int64_t lanes);

}  // namespace tw
