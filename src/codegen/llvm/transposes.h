#pragma once

#include "ir/stmt.h"
#include "target/target.h"

namespace tw::codegen {

/// Where a run of stores reads neighbouring columns of a matrix lane by lane, reads its rows whole instead,
/// and turns them in registers:
///
///   B[0:4] = A[p :: n]; B[4:8] = A[p + 1 :: n]; ...   =>   r0 = A[p : p + 4]; r1 = A[p + n : p + n + 4]; ...
///                                                          B[0:4] = shuffles of r0 to r3; ...
Stmt use_transposes(const Stmt& root, const Target& target);

}  // namespace tw::codegen
