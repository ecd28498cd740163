// The tensor intrinsics of NVIDIA's GPUs. docs/cuda.md lists their names and what each computes.
#pragma once

#include <optional>

#include "schedule/intrinsic.h"

namespace tw {

/// C[i, j] += A[i, k] * B[j, k] in a warp group, for 64 rows, from swizzled shared memory. An operand that is
/// transposed has k first.
struct WgmmaShape {
  DataType dtype;
  int64_t columns;
  int64_t depth;
  std::array<bool, 2> is_transposed;
};
TensorIntrinsic wgmma_intrinsic(const WgmmaShape& shape);

/// The same in a warp, for 16 x 8 x 16, from fragments.
TensorIntrinsic mma_intrinsic(DataType dtype);

/// Copies 16 x 16 elements from shared memory into fragments.
TensorIntrinsic ldmatrix_intrinsic(DataType dtype, bool is_transposed);

/// Copies rows of 128 bytes from a parameter into swizzled shared memory, by Hopper's copy engine.
TensorIntrinsic bulk_copy_intrinsic(DataType dtype, int64_t rows);

/// One of those, or of the others, by its name.
std::optional<TensorIntrinsic> find_cuda_intrinsic(std::string_view name);

}  // namespace tw
