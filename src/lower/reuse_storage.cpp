#include <algorithm>

#include "arith/dependence.h"
#include "ir/equality.h"
#include "ir/visit.h"
#include "lower/passes.h"
#include "lower/rewriting.h"
#include "support/error.h"

namespace tw {
namespace {

/// A small buffer does not move into one that is more than this many times its size, nor the reverse.
constexpr int64_t kMaxSizeRatio = 16;

/// One run of a statement, between two ticks of a clock that counts statements.
struct Step {
  Stmt stmt;
  int64_t begin = 0;
  int64_t end = 0;
};

/// The first and last statements that touch a buffer, among those directly in its allocation.
struct Life {
  Buffer buffer;
  size_t order;  ///< Of its allocation.
  Step first;
  Step last;
};

/// Memory that buffers use one after another.
struct Slot {
  BufferInfo info;
  std::vector<Life> lives;
};

/// Whether `stmt` reads each element of `from` only to compute the same element of `to`, and does so once.
bool computes_in_place(const Stmt& stmt, const Buffer& from, const Buffer& to) {
  const std::vector<Access> writes = collect_accesses(stmt, {}, {to});
  const std::vector<Access> reads = collect_accesses(stmt, {}, {from});
  if (writes.size() != 1 || holds_any(stmt, NodeKind::While)) return false;
  size_t loads = 0;
  for_each_stmt(stmt, [&](const Stmt& inner) {
    const auto* store = inner.as<Store>();
    if (!store || !store->buffer.same_as(to)) return;
    for_each_expr(store->value, [&](const Expr& e) {
      const auto* load = e.as<Load>();
      loads += load && load->buffer.same_as(from) && equal(load->indices, store->indices) ? 1 : 0;
    });
  });
  std::vector<Var> vars;
  for (const LoopRange& loop : writes[0].loops) vars.push_back(loop.var);
  return loads == reads.size() && writes[0].is_write && may_differ(writes[0], writes[0], vars).empty();
}

bool fits(const Slot& slot, const Buffer& buffer) {
  if (slot.info.dtype != buffer->dtype || slot.info.scope != buffer->scope) return false;
  const auto a = const_int(slot.info.shape[0]);
  const auto b = const_int(buffer->shape[0]);
  return a && b ? std::max(*a, *b) / kMaxSizeRatio <= std::min(*a, *b)
                : can_prove(slot.info.shape[0] == buffer->shape[0]);
}

std::vector<Slot> assign_slots(std::vector<Life> lives) {
  std::ranges::sort(lives, {}, [](const Life& life) { return std::pair(life.first.begin, life.order); });
  std::vector<Slot> slots;
  for (const Life& life : lives) {
    auto slot = std::ranges::find_if(slots, [&](const Slot& each) {
      const Life& before = each.lives.back();
      return before.last.begin == life.first.begin && fits(each, life.buffer) &&
             computes_in_place(life.first.stmt, before.buffer, life.buffer);
    });
    if (slot == slots.end()) {
      slot = std::ranges::find_if(slots, [&](const Slot& each) {
        return each.lives.back().last.end < life.first.begin && fits(each, life.buffer);
      });
    }
    if (slot == slots.end()) slot = slots.insert(slot, {*life.buffer});
    if (const_int(life.buffer->shape[0]))
      slot->info.shape[0] = max(slot->info.shape[0], life.buffer->shape[0]);
    slot->info.alignment = std::max(slot->info.alignment, life.buffer->alignment);
    slot->lives.push_back(life);
  }
  return slots;
}

/// Whether the compiler lays out this memory. Targets hand out the others themselves, buffer by buffer.
bool is_laid_end_to_end(const Scope& scope) {
  constexpr std::string_view kHandedOut[] = {".vtcm", ".dyn", ".texture", ".workspace"};
  return !scope.tag.empty() &&
         std::ranges::none_of(kHandedOut, [&](std::string_view tag) { return scope.tag.starts_with(tag); });
}

/// Plans the memory of one thread of control: a function, or an iteration that runs beside others.
class Planner {
 public:
  Planner(const MemoryFinder& find_memory, FunctionRef<bool(const Buffer&)> is_candidate)
      : find_memory_(find_memory), is_candidate_(is_candidate) {}

  Stmt plan(const Stmt& root) {
    Stmt body = take_allocations(root, 0);
    std::erase_if(lives_, [](const Life& life) { return !life.first.stmt; });
    if (lives_.empty()) return body;
    const std::vector<Slot> slots = assign_slots(lives_);
    Allocate allocation;
    NodeMap<Buffer, BufferPart> parts;
    for (size_t i = 0; i < slots.size(); ++i) {
      if (!parts.contains(slots[i].lives[0].buffer)) allocation.buffers.push_back(lay_out(slots, i, parts));
    }
    require_capacity(allocation.buffers);
    allocation.body = relocate(body, parts);
    return allocation;
  }

 private:
  std::optional<MemoryLimits> memory_of(const Scope& scope) const {
    return find_memory_ && !scope.tag.empty() ? find_memory_(scope) : std::nullopt;
  }

  /// The buffer for the slot `first`, and for the later ones that go end to end with it.
  Buffer lay_out(const std::vector<Slot>& slots, size_t first, NodeMap<Buffer, BufferPart>& parts) const {
    BufferInfo whole = slots[first].info;
    const int64_t unit_bytes = memory_of(whole.scope).value_or(MemoryLimits{}).alignment_bits / 8;
    std::vector<std::pair<Buffer, Expr>> offsets;
    Expr end = 0;
    for (size_t i = first; i < (is_laid_end_to_end(whole.scope) ? slots.size() : first + 1); ++i) {
      const BufferInfo& info = slots[i].info;
      if (info.scope != whole.scope || info.dtype != whole.dtype) continue;
      const int64_t unit = std::max<int64_t>(std::max(unit_bytes, info.alignment) / info.dtype.bytes(), 1);
      const Expr offset = simplify(ceil_div(end, unit) * unit);
      for (const Life& life : slots[i].lives) offsets.emplace_back(life.buffer, offset);
      whole.alignment = std::max(whole.alignment, info.alignment);
      end = offset + info.shape[0];
    }
    whole.shape = {simplify(end)};
    Buffer buffer = whole;
    for (const auto& [member, offset] : offsets) parts[member] = {buffer, offset};
    return buffer;
  }

  void require_capacity(const std::vector<Buffer>& buffers) const {
    for (const Buffer& buffer : buffers) {
      const auto memory = memory_of(buffer->scope);
      if (!memory) continue;
      Expr bits = 0;
      for (const Buffer& other : buffers) {
        if (other->scope == buffer->scope) bits = bits + other->shape[0] * (other->dtype.bytes() * 8);
      }
      require(const_int(bits).has_value(), "the memory {} has a capacity, so its buffers need constant sizes",
              to_string(buffer->scope));
      require(*const_int(bits) <= memory->capacity_bits,
              "the buffers in the memory {} take {} bits, which exceeds its capacity of {}",
              to_string(buffer->scope), *const_int(bits), memory->capacity_bits);
    }
  }

  Stmt plan_apart(const Stmt& stmt) const { return Planner(find_memory_, is_candidate_).plan(stmt); }

  /// `stmt` without the allocations that move out, whose lives it records. `depth` counts the steps around
  /// it.
  Stmt take_allocations(const Stmt& stmt, int depth) {
    const auto at = [&](int inner) {
      return [this, inner](const Stmt& child) { return take_allocations(child, inner); };
    };
    if (!stmt || stmt.as<Seq>()) return map_children(stmt, at(depth));
    if (const auto* allocation = stmt.as<Allocate>()) {
      // A symbolic size may be valid only where it stands.
      const auto is_pinned = [&](const Buffer& buffer) {
        return is_candidate_(buffer) && !const_int(buffer->shape[0]);
      };
      if (depth == 0 || std::ranges::none_of(allocation->buffers, is_pinned)) return take(*allocation, depth);
    }
    const int64_t begin = ++clock_;
    const auto* loop = stmt.as<For>();
    Stmt result = stmt.as<Allocate>() ? plan_apart(stmt)
                  : loop && loop->mode != LoopMode::Serial && loop->mode != LoopMode::Unrolled
                      ? map_children(stmt, [&](const Stmt& body) { return plan_apart(body); })
                      : map_children(stmt, at(depth + 1));
    record({stmt, begin, ++clock_}, depth);
    return result;
  }

  Stmt take(Allocate allocation, int depth) {
    const size_t outer = open_.size();
    std::erase_if(allocation.buffers, [&](const Buffer& buffer) {
      if (!is_candidate_(buffer)) return false;
      const auto life =
          std::ranges::find_if(lives_, [&](const Life& each) { return each.buffer.same_as(buffer); });
      open_.emplace_back(life - lives_.begin(), depth);
      if (life == lives_.end()) lives_.push_back({buffer, lives_.size()});
      return true;
    });
    allocation.body = take_allocations(allocation.body, depth);
    open_.resize(outer);
    return unless_empty(allocation);
  }

  void record(const Step& step, int depth) {
    if (open_.empty() || open_.back().second != depth) return;
    const std::vector<Buffer> touched = free_buffers(step.stmt);
    for (const auto& [index, own_depth] : open_) {
      Life& life = lives_[index];
      if (own_depth != depth || !contains(touched, life.buffer)) continue;
      if (!life.first.stmt) life.first = step;
      life.last = step;
    }
  }

  const MemoryFinder& find_memory_;
  FunctionRef<bool(const Buffer&)> is_candidate_;
  std::vector<Life> lives_;
  std::vector<std::pair<size_t, int>>
      open_;  ///< The lives whose allocations are being visited, with their depths.
  int64_t clock_ = 0;
};

}  // namespace

Stmt reuse_storage(const Stmt& root, const MemoryFinder& find_memory, LocalMemory local) {
  // Barriers that are there already were placed for the buffers as they are.
  const bool has_barriers = holds_any(root, NodeKind::Barrier);
  const auto is_candidate = [&](const Buffer& buffer) {
    if (buffer->scope == Scope::Local ? local == LocalMemory::Leave : has_barriers) return false;
    return is_flat(buffer) && !buffer->is_double_buffered && !reads_memory(buffer->shape[0]);
  };
  size_t count = 0;
  for_each_stmt(root, [&](const Stmt& stmt) {
    if (const auto* allocation = stmt.as<Allocate>())
      count += std::ranges::count_if(allocation->buffers, is_candidate);
  });
  return count > (find_memory ? 0 : 1) ? Planner(find_memory, is_candidate).plan(root) : root;
}

}  // namespace tw
