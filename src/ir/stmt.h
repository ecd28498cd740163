// Statements and functions, and what they mean. A variable or buffer is defined once on any path from the
// root.
#pragma once

#include "ir/expr.h"

namespace tw {

/// A null statement does nothing, and may stand wherever a statement may.
class Stmt : public Node {
 public:
  Stmt() = default;
  template <NodeOf<Stmt> T>
  Stmt(T node) : Node(std::move(node), DataType{}) {}
};

/// A note for a pass or a tool. None changes what a program computes.
struct Annotation {
  std::string key;
  std::vector<Expr> values;  ///< One, unless `is_list`.
  bool is_list = false;

  TW_FIELDS(key, values, is_list)
};
using Annotations = std::vector<Annotation>;

/// The annotation with that key, or null.
const Annotation* find_annotation(const Annotations& annotations, std::string_view key);

/// Writes `value`, with indices and mask as in a `Load`. Lanes are written in order.
struct Store {
  Buffer buffer;
  std::vector<Expr> indices;
  Expr value;
  Expr mask;

  TW_NODE(Stmt, Store, buffer, indices, value, mask)
};

/// A hint that an element will be read before long, or with `extents`, the box that starts at it. It changes
/// nothing, and may point outside the buffer.
struct Prefetch {
  Buffer buffer;
  std::vector<Expr> indices;
  Shape extents;

  TW_NODE(Stmt, Prefetch, buffer, indices, extents)
};

/// Unless `cond` holds, the function fails with `message`, in which each `{}` stands for one of the indices
/// `values`, and `{{` and `}}` for braces.
struct Assert {
  Expr cond;
  std::string message;
  std::vector<Expr> values;

  TW_NODE(Stmt, Assert, cond, message, values)
};

/// Evaluates `value` for the calls in it.
struct Evaluate {
  Expr value;

  TW_NODE(Stmt, Evaluate, value)
};

/// Waits for all the threads that share memory of this rank, and then sees what they wrote to it.
struct Barrier {
  ScopeRank rank = ScopeRank::Shared;

  TW_NODE(Stmt, Barrier, rank)
};

/// Two or more statements in order, none null and none a `Seq`. Make one with `seq`.
struct Seq {
  std::vector<Stmt> stmts;

  TW_NODE(Stmt, Seq, stmts)
};

struct If {
  Expr cond;
  Stmt then_body;
  Stmt else_body;

  TW_NODE(Stmt, If, cond, then_body, else_body)
};

/// How a loop is carried out. No mode changes what it computes.
enum class LoopMode : uint8_t {
  Serial,
  Parallel,    ///< The iterations are independent, and are shared among threads.
  Vectorized,  ///< The iterations are independent, or fold into one element, and become a vector's lanes.
  Unrolled,
  // The rest are bound to an axis of a GPU's threads. Their iterations are independent, with one exception.
  // Inside a loop that is bound to a thread axis, another may be bound to the same one: then the threads
  // share out that loop, which each would otherwise run whole, to fill memory that they share.
  BlockX,
  BlockY,
  BlockZ,
  ThreadX,
  ThreadY,
  ThreadZ,
  VirtualThread,  ///< Lowering interleaves the iterations, statement by statement.
};

constexpr bool is_bound(LoopMode mode) { return mode >= LoopMode::BlockX; }
constexpr bool is_block_axis(LoopMode mode) { return mode >= LoopMode::BlockX && mode <= LoopMode::BlockZ; }
constexpr bool is_thread_axis(LoopMode mode) {
  return mode >= LoopMode::ThreadX && mode <= LoopMode::ThreadZ;
}

/// 0, 1 or 2, for the axis x, y or z of threads.
constexpr size_t thread_axis(LoopMode mode) {
  return static_cast<size_t>(mode) - static_cast<size_t>(LoopMode::ThreadX);
}

/// "serial", "parallel", "vectorized", "unrolled", "blockIdx.x", ..., "threadIdx.z", "vthread".
std::string_view to_string(LoopMode mode);
/// The mode for a thread's tag, such as "threadIdx.x". "vthread.x" and "cthread" are virtual threads too.
LoopMode parse_thread_axis(std::string_view tag);

/// Runs `body` with `var` = 0, 1, ..., extent - 1, and not at all if extent <= 0.
/// `extent` is evaluated once, before the first iteration.
struct For {
  Var var;
  Expr extent;
  LoopMode mode = LoopMode::Serial;
  Stmt body;
  Annotations annotations;

  TW_NODE(Stmt, For, var, extent, mode, body, annotations)
};

/// Runs `body` for as long as `cond` holds.
struct While {
  Expr cond;
  Stmt body;

  TW_NODE(Stmt, While, cond, body)
};

/// Evaluates `value` once, and runs `body` with `var` standing for it.
struct Let {
  Var var;
  Expr value;
  Stmt body;

  TW_NODE(Stmt, Let, var, value, body)
};

/// Runs `body` with new, uninitialised memory for `buffers`. Each iteration of an enclosing loop has its own.
/// An uninitialised element may be read and computed with, as long as no result depends on it.
struct Allocate {
  std::vector<Buffer> buffers;
  Stmt body;

  TW_NODE(Stmt, Allocate, buffers, body)
};

enum class AxisKind : uint8_t {
  Spatial,  ///< Its values compute different elements.
  Reduce,   ///< Its values fold into one element.
  Ordered,  ///< Its values build on those before them, as in a scan.
};

/// One dimension of a block's domain: `var` ranges over [0, extent), and here stands for `value`.
struct BlockAxis {
  Var var;
  Expr extent;
  AxisKind kind = AxisKind::Spatial;
  Expr value;

  TW_FIELDS(var, extent, kind, value)
};

/// The unit that schedules move: one point of a computation's domain, apart from the loops that visit it.
/// If `where` is null or true, binds the axes, runs `init` if every reduce axis is 0, and then runs `body`.
/// `where` and the axes' values speak of the loops outside; `init` and `body` speak of the axes.
/// What a block reads and writes is derived from its body, and is never declared.
///
/// If the extent of a reduce axis is 0 or less, the reduction is empty, and its result is what `init` leaves.
/// That then runs just before the outermost loop that moves a reduce axis, at each point of the other axes
/// that the other loops visit. Conditions that speak of the reduction's loops do not count. The function
/// fails instead if one of those loops moves another axis too, or if `init` reads what is computed inside
/// them.
struct Block {
  std::string name;
  std::vector<BlockAxis> axes;
  Expr where;
  Stmt init;
  Stmt body;
  Annotations annotations;

  TW_NODE(Stmt, Block, name, axes, where, init, body, annotations)
};

/// A use of a tensor intrinsic. It means `description`, which is all that analyses and the interpreter look
/// at. Once buffers have their final shapes, lowering puts `implementation` in its place.
struct Tensorized {
  std::string name;
  Stmt description;
  Stmt implementation;

  TW_NODE(Stmt, Tensorized, name, description, implementation)
};

/// A kernel. It is called with the data of `buffers`, and then the values of `scalars`, among which are the
/// symbolic dimensions, strides and offsets of the buffers.
struct PrimFunc {
  std::string name;
  std::vector<Buffer> buffers;
  std::vector<Var> scalars;
  Stmt body;
  /// A user passes the first few `scalars`, at these rising positions among the arguments, and tensors for
  /// `buffers` at the other positions. The rest of `scalars` are read off those tensors.
  std::vector<int64_t> scalar_positions;
  Annotations attributes;

  /// What a user passes, in order: each is a `Buffer` or a `Var`.
  std::vector<Node> parameters() const;
};

/// The function that a user calls with `parameters`, each a `Buffer` or a `Var`. The other variables in the
/// buffers' shapes, strides and offsets follow in `scalars`, in the order in which they first appear.
PrimFunc make_function(std::string name, const std::vector<Node>& parameters, Stmt body);

/// The statements in order, flattened, without the null ones.
Stmt seq(std::vector<Stmt> stmts);

/// The members of a `Seq`; any other statement alone; nothing for a null one.
std::vector<Stmt> statements_of(const Stmt& stmt);

/// The allocation, or its body alone if it has no buffers.
Stmt unless_empty(Allocate allocation);

For as_serial(For loop);

/// What a block does once its axes are bound: its `init` where that is due, and then its body.
Stmt init_and_body(const Block& block);

/// A new variable for a loop over `axis`.
Var loop_for(const Var& axis);
/// Wraps `block` in a new serial loop for each of its axes, and binds the axes to them.
Stmt loop_nest(Block block);

}  // namespace tw
