// A GPU's threads, on a CPU.
#pragma once

#include "ir/stmt.h"

namespace tw {

/// Local and shared memory belong to a thread or a block, wherever they are declared. This declares them
/// there.
Stmt give_memory_to_threads(const Stmt& root);

/// Splits the loops over threads at each barrier, so that the threads may run one after another. Each thread
/// gets its own copy of local memory, and shared memory is allocated once for all.
///
///   for t in threads(8):              for t in threads(8):
///     S[t] = A[t]                       S[t] = A[t]
///     barrier()                =>     for t in threads(8):
///     B[t] = S[7 - t]                   B[t] = S[7 - t]
Stmt split_at_barriers(const Stmt& root);

/// Makes each loop that is bound to an axis of threads serial.
Stmt unbind_threads(const Stmt& root);

}  // namespace tw
