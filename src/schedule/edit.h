// What the primitives share: finding their operands, refusing, rebuilding the tree, and committing.
#pragma once

#include "arith/region.h"
#include "ir/printer.h"
#include "ir/visit.h"
#include "schedule/schedule.h"
#include "schedule/site.h"
#include "support/error.h"

namespace tw {

/// One attempt at a primitive: a copy of the schedule's state, which takes its place only in `commit`.
class Edit : public ScheduleState {
 public:
  /// `call` is the primitive as the user wrote it: "split(i, factors=[None, 4])".
  Edit(Schedule& schedule, std::string call);

  const std::vector<Site> sites;  ///< Of the function as it was.

  /// For a wrapper, the one block inside.
  const Site& find(const BlockName& block) const;
  /// Refuses a wrapper.
  const Site& find_unwrapped(const BlockName& block) const;
  LoopSite find(const Var& loop) const { return locate(sites, loop, call_ + ": "); }
  /// The block itself, wrapper or not.
  Stmt find_statement(const BlockName& block) const;
  Coverage coverage_of(const Site& site) const;
  /// The production of a block whose coverage is known and that alone writes its buffers, or a refusal.
  Production production(const Site& site) const;
  /// The same for a block that has a nest to itself, and runs over its whole domain there.
  Production lone_production(const Site& site) const;
  /// For each result of a production, the expression that it stores, or a refusal.
  std::vector<Expr> values_of(const Site& site, const Production& production) const;
  /// The buffer that is the block's result number `position`, or a refusal.
  const Buffer& result(const Site& site, size_t position) const;
  bool is_parameter(const Buffer& buffer) const { return contains(func.buffers, buffer); }
  /// Refuses a loop that has a mode or an annotation, which it would lose with its variable.
  void require_plain(const Stmt& loop) const;
  /// Refuses if code that the compiler cannot see is told where the elements of `buffer` lie.
  void require_no_address(const Buffer& buffer) const;
  /// Refuses unless what `site` reads from others, `except` those buffers, stays the same from the start of
  /// `first`'s nest to the end of `last`'s. The nests are those inside the `depth` outermost loops.
  void require_inputs_final(const Site& site, const Site& first, const Site& last, size_t depth,
                            const std::vector<Buffer>& except = {}) const;
  /// `hint`, or if a block has that name, a variation of it. The block gets `kind` of coverage.
  BlockName add_block(const std::string& hint, Coverage kind);

  [[noreturn]] void refuse(const Stmt& place, const std::string& reason, const std::string& hint = "") const;

  /// Replaces a statement of `func` that is still as it was found.
  void replace(const Stmt& old, const Stmt& replacement);
  /// Puts a loop into a new wrapper, and returns that.
  BlockName wrap_loop(const LoopSite& found);
  /// Allocates `buffer` around the body of `loop`, or for a null one of the function, and nowhere else.
  void allocate_in(const Var& loop, const Buffer& buffer);
  /// Drops what has become empty, checks that each loop may keep its mode and each wrapper its intrinsic, and
  /// records the call with the loops that it returns.
  void commit(const std::vector<Var>& results = {}, bool returns_list = false);
  /// The same, for a change that leaves each iteration touching the same elements as before.
  void commit_same_accesses(const std::vector<Var>& results = {}, bool returns_list = false);

 private:
  Schedule& schedule_;
  std::string call_;
};

/// Why a step is refused. Code that has no `Edit` at hand throws one, and `commit` reports it.
struct Refusal {
  Stmt place;
  std::string reason;
  std::string hint;
};

/// "reason\n    place\nhint: ..."
std::string to_string(const Refusal& refusal);

/// The first loop that may not run in the mode that it has, if there is one.
std::optional<Refusal> check_modes(const ScheduleState& state);

/// Whether the body of `loop` is one block that folds the loop's iterations into one element.
bool is_lane_reduction(const For& loop);

/// `state.func` with each intrinsic in place. Throws a `Refusal` if one does not match.
PrimFunc with_intrinsics(const ScheduleState& state);

/// `root` with the axes of each outer block put into the blocks inside, which makes it a wrapper.
Stmt to_wrappers(const Stmt& root);
/// The reverse, as far as the tiles are regular.
Stmt from_wrappers(const Stmt& root);

/// What the text of a function shows of the points that a block visits.
Coverage infer_coverage(const Site& site);

}  // namespace tw
