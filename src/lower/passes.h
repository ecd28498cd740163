// The passes of `lower`, in the order in which they first run, and then those that only run alone. Each keeps
// the meaning of its input.
#pragma once

#include <optional>

#include "arith/analyzer.h"
#include "lower/options.h"
#include "support/function_ref.h"

namespace tw {

/// Replaces each block by what it means, once `init_empty_reductions` has run:
///
///   with T.block("C"):                 if i < n:
///     v, r = i, k; T.where(i < n)  =>    if k == 0: C[i] = 0
///     with T.init(): C[v] = 0            C[i] = C[i] + A[i, k]
///     C[v] = C[v] + A[v, r]
Stmt lower_blocks(const Stmt& root);

/// Moves each of the function's own allocations into the innermost loop that carries no value in it from one
/// iteration to another:
///
///   B = T.alloc_buffer((8,))           for i in range(8):
///   for i in range(8):            =>     B = T.alloc_buffer((8,))
///     B[i] = A[i]; C[i] = B[i]           B[i] = A[i]; C[i] = B[i]
Stmt sink_allocations(const Stmt& root);

/// Shrinks each allocation to the box that its scope touches:
///
///   for i in range(8):                  for i in range(8):
///     B = T.alloc_buffer((32,))   =>      B = T.alloc_buffer((4,))
///     ... B[i * 4 + j] ...                ... B[j] ...
///
/// Shared memory keeps room for all the threads around it. With a `rank`, other memory is left alone.
Stmt compact_buffers(const Stmt& root, std::optional<ScopeRank> rank = {});

/// Replaces each use of a tensor intrinsic by its implementation.
Stmt use_implementations(const Stmt& root);

/// Replaces the prefetch of a box by loops that prefetch an element in each of its cache lines.
Stmt expand_prefetches(const Stmt& root, int64_t line_bytes);

/// Gives each buffer one dimension, parameters included, and so settles strides and offsets.
PrimFunc flatten_buffers(const PrimFunc& func);

/// Simplifies each expression with what its place shows, and removes branches that are decided, loops that
/// run once or never, and variables that stand for short indices.
Stmt simplify_statements(const Stmt& root, const Analyzer& facts = {});

/// Which loops to partition, besides those with the pragma "loop_partition_hint".
enum class Partition : uint8_t { Hinted, Symbolic, All };

/// Cuts a loop into stretches, in which conditions are decided:
///
///   for o in range(ceil(n / 4)):        for o in range(n // 4):
///     for i in range(4):           =>     for i in range(4): body
///       if o * 4 + i < n: body          (the rest of the loop, as it was)
Stmt partition_loops(const Stmt& root, Partition which, const Analyzer& facts = {});

/// Runs the iterations of a virtual thread statement by statement. What is the same for all runs once; a flat
/// buffer whose contents differ gets a part for each.
///
///   for v in vthread(2):                B = T.alloc_buffer((2,))
///     B = T.alloc_buffer((1,))     =>   B[0] = A[0]; B[1] = A[1]
///     B[0] = A[v]; C[v] = B[0]          C[0] = B[0]; C[1] = B[1]
Stmt interleave_virtual_threads(const Stmt& root);

/// Gives a flat buffer that asks for it two halves, and fills the next iteration's half early:
///
///   for i in range(n):                  fill(B[0], 0)
///     fill(B, i); use(B, i)        =>   for i in range(n):
///                                         if i + 1 < n: fill(B[(i + 1) % 2], i + 1)
///                                         use(B[i % 2], i)
Stmt double_buffer(const Stmt& root, std::vector<std::string>& notes);

/// Local memory that stays apart can become registers.
enum class LocalMemory : uint8_t { Leave, Reuse };

/// Moves flat temporaries out of serial loops, and lets those of one type and scope share memory: if their
/// lives do not overlap, or if one is computed from the other element by element. Those in one tagged scope
/// are then laid end to end. Refuses a total beyond the capacity of their memory.
Stmt reuse_storage(const Stmt& root, const MemoryFinder& find_memory, LocalMemory local);

/// Marks the loops that `limits` choose as unrolled. The pragmas "auto_unroll_max_step" and
/// "unroll_explicit", on a loop or in the function's `attributes`, change the limits from there inward.
Stmt mark_unrolled_loops(const Stmt& root, const UnrollLimits& limits, const Annotations& attributes);

/// Tests each condition as far out as it can, and ends a loop early instead of testing a bound in it:
///
///   for i in range(8):            if m > 0:
///     if i < n and m > 0: body  =>  for i in range(min(8, n)): body
///
/// Vector and unrolled loops keep their constant extents.
Stmt hoist_guards(const Stmt& root);

/// Gives tiles that no edge cuts a version with no conditions, which leaves the edges to the other:
///
///   for o in range(9):                 for o in range(9):
///     for i in T.unroll(6):      =>      if o < 8:  for i in T.unroll(6): A[o * 6 + i] = 0
///       if o * 6 + i < 50:               else:      for i in T.unroll(6):
///         A[o * 6 + i] = 0                            if i < 2: A[i + 48] = 0
Stmt specialize_tiles(const Stmt& root);

/// Writes out the iterations of unrolled loops.
Stmt unroll_loops(const Stmt& root);
/// Marks loops, and writes out those for which the limits are explicit.
Stmt unroll_within_limits(const Stmt& root, const UnrollLimits& limits, const Annotations& attributes);

/// Turns vectorised loops over flat buffers into vector operations, and their conditions into masks. Says in
/// `notes` where memory is read or written lane by lane, and which loops had to stay scalar.
Stmt vectorize_loops(const Stmt& root, std::vector<std::string>& notes);

/// Makes vectorised loops serial.
Stmt without_vector_loops(const Stmt& root);

/// Truncates instead of rounding down where that is the same, as machines divide that way.
Stmt use_truncating_division(const Stmt& root);

/// Removes what computes nothing that is kept: unused values, variables and allocations, and empty loops.
Stmt remove_no_ops(const Stmt& root);
Stmt remove_asserts(const Stmt& root);

/// A strided box in a flat buffer.
struct CopyWindow {
  Buffer buffer;
  Shape shape;
  std::vector<Expr> strides;
  Expr offset;
};

/// The destination is the source with a border of `pad_value`. Without padding, the last three are empty.
struct Copy {
  CopyWindow source;
  CopyWindow destination;
  std::vector<Expr> pad_before;
  std::vector<Expr> pad_after;
  Expr pad_value;
};

/// Replaces each nest of loops that has the pragma `key` by what `implement` gives. Refuses one that is no
/// copy between flat buffers.
Stmt replace_copies(const Stmt& root, const std::string& key, const Analyzer& facts,
                    FunctionRef<Stmt(const Copy&)> implement);

/// Puts a barrier wherever one thread may write memory of this rank that another has touched, or may read
/// what another has written. All barriers then leave the conditions that differ between threads:
///
///   if t < 2:                     if t < 2: S[t] = 1
///     S[t] = 1              =>    barrier()
///     Y[t] = S[1 - t]             if t < 2: Y[t] = S[1 - t]
///
/// Refuses one in a loop whose length differs between them. The `ordered` buffers have all that they need.
Stmt insert_barriers(const Stmt& root, ScopeRank rank, const std::vector<Buffer>& ordered = {});

/// Says of a loop that its iterations need no barrier between them.
Annotation fill_annotation();
/// Gives that to each loop that only stores a formula in each element of shared memory, while blocks still
/// show it.
Stmt mark_fills(const Stmt& root);

/// Makes a kernel of each outermost loop that is bound to a GPU's threads. The first function is the host's,
/// which launches the others.
std::vector<PrimFunc> split_host_and_device(const PrimFunc& func);

/// Marks a function as public: it is called by the packed convention, behind the checks of its parameters.
/// Refuses one that uses what no argument gives it.
PrimFunc make_packed_api(const PrimFunc& func);

}  // namespace tw
