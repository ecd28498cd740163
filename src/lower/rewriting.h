// What the passes share.
#pragma once

#include "arith/analyzer.h"
#include "support/function_ref.h"

namespace tw {

/// Rebuilds `stmt`, giving `rewrite` each child with the facts that hold there.
Stmt map_children_with_facts(const Stmt& stmt, const Analyzer& facts,
                             FunctionRef<Stmt(const Stmt&, const Analyzer&)> rewrite);

/// Rebuilds `root`, giving `rewrite` the operands of every statement with the facts that hold there.
Stmt rewrite_operands_with_facts(const Stmt& root, const Analyzer& facts,
                                 FunctionRef<Expr(const Expr&, const Analyzer&)> rewrite);

/// What holds in the whole of a function: no dimension of a parameter is negative.
Analyzer facts_of(const PrimFunc& func);

/// `body` inside the pragmas among `annotations`, whose own loop or block is going away.
Stmt with_pragmas(const Annotations& annotations, Stmt body);

/// Adds a line to `notes`, unless it is there.
void add_note(std::vector<std::string>& notes, std::string text);

/// The statement, if it is a loop over an axis of threads; otherwise null.
const For* as_thread_loop(const Stmt& stmt);

/// Whether the buffer belongs to a block or to a warp.
bool is_shared_by_threads(const Buffer& buffer);

/// Whether `root` reads or writes `buffer`.
bool touches(const Stmt& root, const Buffer& buffer);

/// The statements of `root` in order, looking through sequences and allocations, whose buffers are added to
/// `buffers`.
std::vector<Stmt> spread(const Stmt& root, std::vector<Buffer>& buffers);

/// One dimension, with no layout of its own.
bool is_flat(const Buffer& buffer);

/// The part of a flat buffer that begins at `offset`.
struct BufferPart {
  Buffer buffer;
  Expr offset;
};

/// Sends the accesses of each flat buffer among the keys to its part of another.
Stmt relocate(const Stmt& root, const NodeMap<Buffer, BufferPart>& parts);

}  // namespace tw
