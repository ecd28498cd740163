// The passes of `lower_for_gpu` that no CPU needs, in the order in which they run.
#pragma once

#include "arith/analyzer.h"
#include "lower/gpu/lower.h"

namespace tw {

/// Where the iterations of a loop over threads fold into one element, each thread folds its own terms first:
///
///   for t in threads(64):               for t in threads(64):
///     for k in range(n):          =>      parts[t] = the sum of A[k, t] over k
///       C[0] += A[k, t]                 C[0] += the sum of parts, by subgroups or in two steps
Stmt reduce_across_threads(const Stmt& root, const Target& target);

/// Gives each temporary in the scope of fragments, or of swizzled memory, the dimensions of its layout.
Stmt lay_out_memories(const Stmt& root);

/// Whether the host program can compute it.
bool suits_host(const Expr& root);

/// Leaves to the host only what touches no memory. The rest is in loops over `blockIdx.x`, the kernels, which
/// hold no other loop over blocks. What was bound to nothing gets one block, and a note.
Stmt find_kernels(const Stmt& root, std::vector<std::string>& notes);

/// Refuses an instruction that the target lacks, or that the threads which share it would not reach together.
void check_instructions(const Stmt& kernel, const Target& target);

/// Gives a kernel one loop for each axis of threads, around all its work:
///
///   for t in threads(4): S[t] = A[t]        for t in threads(8):
///   for u in threads(8): B[u] = S[u // 2] =>  if t < 4: S[t] = A[t]
///                                             B[t] = S[t // 2]
///
/// What stood outside the loops over an axis is left to its first thread. A temporary that several threads
/// touch moves to shared memory, and one that is too large for its place to global memory. Barriers for
/// global memory are placed; those for shared memory are not.
Stmt hoist_threads(const Stmt& kernel, const Target& target, std::vector<std::string>& notes);

/// Gives each parameter and each temporary of the host that has a texture's scope the shape of its image.
PrimFunc use_images(const PrimFunc& func, const Target& target, std::vector<std::string>& notes);

struct StagedBuffers {
  std::vector<Buffer> ordered;  ///< They need no more barriers.
  std::vector<Buffer> awaited;  ///< Of those, the ones that may be filled asynchronously.
};

/// Carries out the annotations that `pipeline_loops` describes. A turn has one barrier:
///
///   for i in range(n):               for t in range(n + 2):
///     fill(S, i)   # 0, async   =>     await all copies but the last turn's; barrier
///     use(S, i)    # 2                 if t < n: fill(S[t % 3], t)
///                                      if t >= 2: use(S[(t - 2) % 3], t - 2)
///
/// In an asynchronous stage, a warp group's product goes on into the next turn.
std::pair<Stmt, StagedBuffers> pipeline_threads(const Stmt& kernel, const Analyzer& facts,
                                                const Target& target);

/// Has the copies into those buffers go on while the threads do. The kernel is vectorised.
Stmt start_copies(const Stmt& kernel, const std::vector<Buffer>& awaited, std::vector<std::string>& notes);

/// Exchanges the pieces of each row of swizzled memory. No analysis could follow that, so it comes last.
Stmt swizzle_addresses(const Stmt& root, const Analyzer& facts);

/// A GPU shifts and converts integers at half the speed at which it adds floats, or less. So a field of a
/// quantised weight stays where it is, as the fraction of a float whose exponent gives its last bit the value
/// 1:
///
///   float(x >> 4 & 15) - zero  =>  float_of_bits(x & 0xf0 | bits_of(2^19)) - (2^19 + zero)
Stmt read_fields_as_floats(const Stmt& root, const Analyzer& facts, const Target& target);

/// The assembler cannot tell that a store leaves the next load's element alone, so it would wait for each
/// load in turn:
///
///   for i in unroll(4): C[i] = f(A[i])  =>  for i in unroll(4): held[i] = f(A[i])
///                                           for i in unroll(4): C[i] = held[i]
Stmt load_before_storing(const Stmt& root);

/// Cuts a kernel into phases that share no buffer in shared memory, with barriers between them.
Stmt overlay_shared_memory(const Stmt& kernel);

/// A kernel may be launched while the one before it still runs. This has it wait for that one, as late as it
/// can: it may first fetch `constants`.
Stmt await_earlier_kernel(const Stmt& kernel, const std::vector<Buffer>& constants);

/// A kernel can only write whole texels, and cannot read an image that it writes. This gives one that would
/// do otherwise a buffer in its place, and kernels that copy to and from it. The kernel is vectorised.
Stmt stage_images(const Stmt& kernel, bool pads_texels, std::vector<std::string>& notes);

/// Marks a kernel that needs indices of 64 bits. If that depends on sizes, it gets 32, and the host checks
/// them. Returns that check, or null, and then the kernel.
std::pair<Stmt, Stmt> choose_index_width(const Stmt& kernel);

}  // namespace tw
