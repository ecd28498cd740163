#include "ir/rename.h"
#include "ir/visit.h"
#include "lower/passes.h"
#include "lower/rewriting.h"

namespace tw {

Stmt lower_blocks(const Stmt& root) {
  return rewrite_bottom_up(root, [](const Stmt& stmt) -> Stmt {
    const auto* block = stmt.as<Block>();
    if (!block) return stmt;
    VarMap values;
    Analyzer domain;
    for (const BlockAxis& axis : block->axes) {
      domain.bind(axis.var, axis.extent);
      if (!reads_memory(axis.value)) values[axis.var] = axis.value;
    }
    // Only here is the range of each axis known, whatever becomes of the guards that keep it.
    Stmt body = init_and_body(*block);
    body = substitute_with_buffers(simplify_statements(body, domain), values);
    for (const BlockAxis& axis : block->axes) {
      if (!values.contains(axis.var)) body = Let{axis.var, axis.value, body};
    }
    return with_pragmas(block->annotations, block->where ? Stmt(If{block->where, body}) : body);
  });
}

}  // namespace tw
