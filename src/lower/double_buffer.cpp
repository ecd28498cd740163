#include <algorithm>

#include "arith/access.h"
#include "ir/rename.h"
#include "ir/view.h"
#include "ir/visit.h"
#include "lower/passes.h"
#include "lower/rewriting.h"

namespace tw {
namespace {

Buffer with_wish(const Buffer& buffer, bool is_double_buffered) {
  BufferInfo info = *buffer;
  info.is_double_buffered = is_double_buffered;
  return info;
}

/// Turns each attribute "double_buffer_scope" into the wish of the buffer that it names.
Stmt without_scope_attributes(const Stmt& root) {
  NodeMap<Buffer, Buffer> wishing;
  const Stmt result = rewrite_bottom_up(root, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    const Annotation* scope = loop && is_const(loop->extent, 1)
                                  ? find_annotation(loop->annotations, "double_buffer_scope")
                                  : nullptr;
    const auto* address = scope && !scope->is_list ? scope->values[0].as<Address>() : nullptr;
    if (!address) return stmt;
    if (!contains(free_buffers(root), address->buffer))
      wishing[address->buffer] = with_wish(address->buffer, true);
    return substitute(loop->body, {{loop->var, 0}});
  });
  return wishing.empty() ? result : replace_buffers(result, wishing);
}

/// A loop's body, as the statements that fill the doubled buffers and the rest.
struct Stages {
  std::vector<Buffer> doubled;
  std::vector<Buffer> others;
  std::vector<Stmt> fills;
  std::vector<Stmt> uses;
};

/// Sorts the statements into `stages`. Returns why the fills cannot run an iteration early, or null.
const char* sort_into(Stages& stages, const For& loop, const std::vector<Stmt>& stmts) {
  if (loop.mode != LoopMode::Serial && loop.mode != LoopMode::Unrolled) return "its loop is not serial";
  if (reads_memory(loop.extent) || holds_any(loop.body, NodeKind::Barrier))
    return "its loop has barriers, or reads its extent from memory";
  for (const Buffer& buffer : stages.doubled) {
    if (!is_flat(buffer) || uses(buffer->shape[0], loop.var))
      return "its size changes from one iteration to the next";
  }
  const auto is_doubled = [&](const Buffer& buffer) { return contains(stages.doubled, buffer); };
  for (const Stmt& stmt : stmts) {
    const std::vector<Buffer> written = shared_buffers_written(stmt);
    const bool fills = std::ranges::any_of(written, is_doubled);
    const auto is_in_use = [&](const Buffer& buffer) { return touches(seq(stages.uses), buffer); };
    if (fills && (!std::ranges::all_of(written, is_doubled) || has_effects(stmt) ||
                  std::ranges::any_of(written, is_in_use))) {
      return "filling it is mixed with other work";
    }
    (fills ? stages.fills : stages.uses).push_back(stmt);
  }
  const std::vector<Buffer> changed = buffers_written(seq(stages.uses));
  for (const Buffer& buffer : free_buffers(seq(stages.fills))) {
    if (contains(changed, buffer) || contains(stages.others, buffer))
      return "it is filled from memory that the loop writes";
  }
  return nullptr;
}

Stmt overlap(For loop, const Stages& stages) {
  Allocate halves;
  for (const Buffer& buffer : stages.doubled) {
    halves.buffers.push_back(flat_buffer(with_wish(buffer, false), buffer->shape[0] * 2, false));
  }
  NodeMap<Buffer, BufferPart> parts;
  for (size_t i = 0; i < stages.doubled.size(); ++i) {
    parts[stages.doubled[i]] = {halves.buffers[i], loop.var % 2 * stages.doubled[i]->shape[0]};
  }
  const Stmt fill = relocate(seq(stages.fills), parts);
  const auto fill_for = [&](const Expr& i) {
    const Expr exists = simplify(i < loop.extent);
    const Stmt own = substitute_with_buffers(fill, {{loop.var, i}});
    return is_const(exists, 1) ? own : If{exists, own};
  };
  const Stmt use = relocate(seq(stages.uses), parts);
  loop.body = seq({fill_for(loop.var + 1), unless_empty({stages.others, use})});
  halves.body = seq({fill_for(0), loop});
  return halves;
}

}  // namespace

Stmt double_buffer(const Stmt& root, std::vector<std::string>& notes) {
  NodeMap<Buffer, const char*> obstacles;
  const Stmt result = rewrite_bottom_up(without_scope_attributes(root), [&](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    if (!loop) return stmt;
    Stages stages;
    std::vector<Buffer> own;
    const std::vector<Stmt> stmts = spread(loop->body, own);
    for (const Buffer& buffer : own)
      (buffer->is_double_buffered ? stages.doubled : stages.others).push_back(buffer);
    if (stages.doubled.empty()) return stmt;
    const char* obstacle = sort_into(stages, *loop, stmts);
    for (const Buffer& buffer : stages.doubled) obstacles[buffer] = obstacle;
    return obstacle ? stmt : overlap(*loop, stages);
  });

  NodeMap<Buffer, Buffer> single;
  for_each_stmt(result, [&](const Stmt& stmt) {
    if (!stmt.as<Allocate>()) return;
    for (const Buffer& buffer : stmt.as<Allocate>()->buffers) {
      if (!buffer->is_double_buffered) continue;
      single[buffer] = with_wish(buffer, false);
      add_note(notes, buffer->name + " is not double-buffered, since " +
                          (obstacles[buffer] ? obstacles[buffer] : "no loop allocates it"));
    }
  });
  return single.empty() ? result : replace_buffers(result, single);
}

}  // namespace tw
