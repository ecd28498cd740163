// Transformations of a function that never change its answer, apart from the order of a reduction. A
// primitive either proves that, or throws an `ErrorKind::Schedule` error that says why and leaves the
// schedule as it was.
//
// The primitives see no block inside another. An outer block is a wrapper, with no axes, that only names a
// part of the nest; and a tensor intrinsic is a mark on a wrapper, matched again after each step. `result`
// gives both their real form.
#pragma once

#include <map>
#include <optional>

#include "ir/index_map.h"
#include "schedule/intrinsic.h"
#include "schedule/trace.h"

namespace tw {

/// A block is known by its name, and a loop by its variable.
using BlockName = std::string;

/// Names the whole function, where a block is asked for.
inline constexpr std::string_view kRootBlock = "root";

/// What is known about the points of a block's domain that its loops visit. Primitives that make new loops
/// for a block rely on it.
enum class Coverage : uint8_t {
  Unknown,
  Exact,     ///< Each point, once.
  OnDemand,  ///< At least the points that its consumers are about to read, each with its whole reduction.
  Init,      ///< It is the `init` of the other block that writes its buffer.
};

/// What a step does where it can neither prove that iterations are independent, nor find two that are not.
enum class IfUnknown : uint8_t { Refuse, Trust };

/// All that a step may change.
struct ScheduleState {
  PrimFunc func;
  std::map<BlockName, Coverage> coverage;
  std::map<BlockName, BlockName> renamed;           ///< The old name of a block stays good.
  std::map<BlockName, TensorIntrinsic> intrinsics;  ///< By wrapper.
  /// For a loop whose independence rests on its author's word, the buffers that it wrote at the time.
  NodeMap<Var, std::vector<std::string>> trusted;

  void trust(const Stmt& loop);
};

class Schedule {
 public:
  /// A block or a loop that repeats an earlier one's name or variable gets a new one.
  explicit Schedule(const PrimFunc& func);

  /// The function as the primitives see it. It gives the answer of `result`.
  const PrimFunc& func() const { return state_.func; }
  PrimFunc result() const;
  const Trace& trace() const { return trace_; }

  /// Those that are no wrappers, in program order.
  std::vector<BlockName> blocks() const;
  /// The present name of a block, which must exist.
  BlockName find(const BlockName& block) const;
  Block get(const BlockName& block) const;
  For get(const Var& loop) const;
  /// The loops around a block and inside its wrapper, outermost first.
  std::vector<Var> get_loops(const BlockName& block);
  /// The outermost blocks inside.
  std::vector<BlockName> get_child_blocks(const BlockName& block) const;
  std::vector<BlockName> get_child_blocks(const Var& loop) const;
  /// The earlier blocks that write what this one reads, and the later ones that read what it writes.
  std::vector<BlockName> get_producers(const BlockName& block) const;
  std::vector<BlockName> get_consumers(const BlockName& block) const;

  /// Replaces a loop by a nest with these extents. One may be null, and is inferred. If their product is
  /// larger than the loop's extent, the blocks inside are guarded. `parts` may give the new variables.
  std::vector<Var> split(const Var& loop, std::vector<Expr> factors, std::vector<Var> parts = {});
  /// Replaces directly nested loops, outermost first, by one.
  Var fuse(const std::vector<Var>& loops, Var fused = {});
  /// Puts loops of one perfect nest in this order, in the places that they held.
  void reorder(const std::vector<Var>& loops);
  /// Replaces loops of one extent that follow each other by one, whose iterations run their bodies in turn.
  Var merge(const std::vector<Var>& loops);
  /// Puts a loop of one iteration around a block or a loop.
  Var add_unit_loop(const BlockName& block);
  Var add_unit_loop(const Var& loop);

  void parallel(const Var& loop, IfUnknown if_unknown = IfUnknown::Refuse);
  void vectorize(const Var& loop, IfUnknown if_unknown = IfUnknown::Refuse);
  /// Vectorises an innermost loop that folds into one element. Use `decompose_reduction` first.
  void vectorize_reduction(const Var& loop);
  void unroll(const Var& loop);
  /// A loop of a reduction may be bound to a thread axis; the threads then combine their parts.
  void bind(const Var& loop, LoopMode axis, IfUnknown if_unknown = IfUnknown::Refuse);

  /// Makes `block`, and `others`, read a copy of `buffer`. Returns the block that makes the copy.
  BlockName cache_read(const BlockName& block, const Buffer& buffer, const Scope& scope,
                       const std::vector<BlockName>& others = {});
  /// Makes `block` write its result number `position` to a new buffer. Returns the block that copies it to
  /// the old one.
  BlockName cache_write(const BlockName& block, const Scope& scope, size_t position = 0);
  /// Makes `block` read, or write, a copy of `buffer` whose subscripts are the block's own axes. Returns the
  /// block that makes the copy.
  BlockName reindex(const BlockName& block, const Buffer& buffer);
  /// Rounds the extent of each axis up to a multiple, through padded copies of the block's buffers.
  void pad_einsum(const BlockName& block, const std::vector<int64_t>& multiples);

  /// Moves a producer into a loop of its consumers, where it computes what that iteration reads.
  void compute_at(const BlockName& block, const Var& loop, bool preserve_unit_loops = false);
  /// Moves a consumer into a loop of its producers, where it uses what that iteration wrote.
  void reverse_compute_at(const BlockName& block, const Var& loop, bool preserve_unit_loops = false);
  /// Replaces each read of what `block` writes by its value, and removes the block.
  void compute_inline(const BlockName& block);
  /// Makes the producer of `block`, whose elements it reads once each, compute its result instead.
  void reverse_compute_inline(const BlockName& block);

  /// Moves the `init` of a reduction into a block of its own, just before `loop`. Returns that block. The old
  /// one gains "_update" in its name.
  BlockName decompose_reduction(const BlockName& block, const Var& loop);
  /// Gives each iteration of a reduction loop a partial result of its own, along a new dimension. Returns the
  /// block that computes those; the old block then combines them.
  BlockName rfactor(const Var& loop, int64_t factor_axis = -1);

  /// Puts a loop and all inside it into a wrapper, and returns that.
  BlockName blockize(const Var& loop);
  /// Has `intrinsic` do the work of a wrapper, or of a loop, which gets one.
  void tensorize(const BlockName& block, const TensorIntrinsic& intrinsic);
  void tensorize(const Var& loop, const TensorIntrinsic& intrinsic);

  /// Lays a buffer out anew, and returns its replacement. For a parameter, this changes what callers pass.
  /// If the function writes the buffer, room that no element uses gets `pad_value`, unless that is null.
  Buffer transform_layout(const Buffer& buffer, const IndexMap& map, const Expr& pad_value = {});
  /// Gives a block new axes, and a loop for each.
  void transform_block_layout(const BlockName& block, const IndexMap& map);
  /// These two act on the temporary that is the block's result number `position`.
  void set_scope(const BlockName& block, size_t position, const Scope& scope);
  void storage_align(const BlockName& block, size_t position, StrideRule rule);

  /// Sets a note on a loop, a block or the root. One with no values, that is not a list, removes it.
  void annotate(const Var& loop, const Annotation& annotation);
  void annotate(const BlockName& block, const Annotation& annotation);
  /// Starts each iteration of `loop` with a hint to fetch the element that is at `position` in the memory of
  /// `buffer`. The position may speak of that loop and those outside it, and may lie outside the buffer.
  void prefetch(const Var& loop, const Buffer& buffer, const Expr& position);
  /// The same for all of `buffer` that is read `distance` iterations later.
  void prefetch_ahead(const Var& loop, const Buffer& buffer, const Expr& distance);

 private:
  friend class Edit;

  ScheduleState state_;
  Trace trace_;
};

/// Refuses a function with a parallel, vectorised or bound loop of which two iterations surely conflict.
void refuse_conflicts(const PrimFunc& func);

}  // namespace tw
