#pragma once

#include <string>

#include "ir/expr.h"

namespace tw::codegen {

/// A function of CUDA C around some PTX. It has a parameter for each argument of the call.
struct CudaFunction {
  std::string name;
  std::string definition;
};

/// The one that carries out a call of an `Instruction`. Its name tells it from all that differ.
CudaFunction cuda_function_for(const Extern& call);

/// Gives bulk copies the groups that `cp.async` has. A `tw_bulk_copies` belongs to the first thread of a row
/// of the block, and needs `kBulkCopyBytes` of shared memory for each row.
extern const std::string_view kBulkCopies;
inline constexpr int64_t kBulkCopyBytes = 128;

}  // namespace tw::codegen
