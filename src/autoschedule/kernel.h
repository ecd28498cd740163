// A kernel while the rules schedule it, and what they ask about its blocks.
#pragma once

#include "autoschedule/autoschedule.h"
#include "ir/byte_dot.h"
#include "schedule/schedule.h"
#include "schedule/site.h"

namespace tw {

class Kernel {
 public:
  Kernel(const PrimFunc& func, const Target& machine, const std::vector<Storage>& storage);

  Schedule sch;
  const Target* target;
  std::vector<std::string> notes;
  Choices choices;
  /// What `cut_into_strips` leaves for the other rules.
  struct Strips {
    NodeSet<Var> loops;
    VarMap digits;              ///< The `Nest::digit` of those loops, and of the ones inside.
    bool keep_weights = false;  ///< In the second cache, from one strip to the next.
  } strips;

  /// Blocks keep their logical indices while their loops are scheduled. Layouts are applied by `finish`.
  IndexMap layout_of(const Buffer& buffer) const;
  void set_layout(const Buffer& buffer, IndexMap layout);
  /// Starts each row of a temporary, once it is laid out, at a multiple of `lanes`.
  void pad_rows(const Buffer& buffer, int64_t lanes) { row_lanes_[buffer] = lanes; }
  /// `position` is in the buffer's layout, so this too waits for `finish`.
  void prefetch(const Var& loop, const Buffer& buffer, const Expr& position) {
    hints_.push_back({loop, buffer, position});
  }
  bool is_constant(const Buffer& buffer) const { return constants_.contains(buffer); }
  bool is_parameter(const Buffer& buffer) const;
  bool is_texture(const Buffer& buffer) const { return textures_.contains(buffer); }
  void make_texture(const Buffer& constant) { textures_.insert(constant); }

  /// The buffer that a block writes.
  Buffer result_of(const BlockName& block) const;
  /// The block that writes `buffer`, if one does.
  std::optional<BlockName> producer_of(const Buffer& buffer) const;
  /// The other blocks that read what `block` writes.
  std::vector<BlockName> consumers_of(const BlockName& block) const;
  bool is_reduction(const BlockName& block) const;
  /// How many lanes suit a block: a register's worth of the widest type in its arithmetic.
  int64_t lanes_for(const BlockName& block) const;
  /// Roughly how many scalar operations a block does in all.
  double work_of(const BlockName& block) const;

  ScheduledKernel finish();

 private:
  struct Hint {
    Var loop;
    Buffer buffer;
    Expr position;
  };

  std::vector<Hint> hints_;
  NodeMap<Buffer, IndexMap> layouts_;
  NodeMap<Buffer, int64_t> row_lanes_;
  NodeSet<Buffer> constants_;
  NodeSet<Buffer> textures_;
};

/// The value of an extent or a stride, for choosing tiles. A symbolic size counts as a middling one.
int64_t estimate(const Expr& size);

/// Roughly how many instructions it takes to compute `value`, apart from its addresses.
int64_t cost_of(const Expr& value);

std::vector<ByteDot> dots_in(const Expr& value);

/// The distinct loads in `value`, but not those in subscripts.
std::vector<Expr> loads_in(const Expr& value);

}  // namespace tw
