#include "lower/own_buffers.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "support/integer.h"

namespace tw {
namespace {

/// The numbers in `run`, plus any multiple of `period`.
struct Elements {
  Interval run;
  int64_t period = 0;

  Elements(const Expr& index, const Analyzer& facts) {
    const Affine form = Affine::of(index);
    const auto is_step = [](const Term& term) { return std::abs(term.coefficient) == 1; };
    if (!form.is_valid() || index.dtype() != kIndex) return;
    run = facts.bounds(form.terms_if(is_step) + form.constant());
    for (const Term& term : form.terms())
      period = is_step(term) ? period : std::gcd(period, term.coefficient);
  }

  bool may_meet(const Elements& other) const {
    const Interval gap = run - other.run;
    const int64_t common = std::gcd(period, other.period);
    if (!gap.is_bounded()) return true;
    return common == 0 ? gap.lo <= 0 && gap.hi >= 0 : floor_div(gap.hi, common) >= ceil_div(gap.lo, common);
  }
};

}  // namespace

struct OwnBuffers::Life {
  Stmt body;
  Analyzer facts;
  std::optional<std::vector<Elements>> reads;  ///< Found when they are first asked for.
};

void OwnBuffers::add(const Allocate& allocation, const Analyzer& facts) {
  for (const Buffer& buffer : allocation.buffers) {
    if (buffer->scope.rank == ScopeRank::Global || buffer->scope.rank == ScopeRank::Local)
      lives_[buffer] = std::make_shared<Life>(Life{allocation.body, facts});
  }
}

bool OwnBuffers::is_never_read(const Buffer& buffer, const Expr& index, const Analyzer& facts) const {
  Life& life = *lives_.at(buffer);
  if (!life.reads) {
    life.reads.emplace();
    for (const Access& access : collect_accesses(life.body, life.facts, {buffer})) {
      if (!access.is_write) life.reads->emplace_back(access.indices[0], access.facts);
    }
  }
  const Elements named(index, facts);
  return std::ranges::none_of(*life.reads, [&](const Elements& read) { return read.may_meet(named); });
}

}  // namespace tw
