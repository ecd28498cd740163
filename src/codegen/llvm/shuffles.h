#pragma once

#include "ir/stmt.h"
#include "target/target.h"

namespace tw::codegen {

/// Where the lanes of a load lie at constant distances from each other, but not evenly, reads the few runs
/// that hold them, and shuffles those:
///
///   A[(8 * i + lane) // 2]  =>  shuffle(A[4 * i : 4 * i + 4], [0, 0, 1, 1, 2, 2, 3, 3])
///
/// Words that are put together from neighbouring bytes, the first lowest, are read whole.
Stmt use_shuffles(const Stmt& root, const Target& target);

}  // namespace tw::codegen
