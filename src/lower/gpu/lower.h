#pragma once

#include <array>
#include <string>
#include <vector>

#include "ir/stmt.h"
#include "target/target.h"

namespace tw {

/// Takes a scheduled function to the form that the back ends for GPUs read. The first result is the host's
/// side, which only works out sizes, allocates and launches. The others are its kernels.
///
/// A kernel is one loop over `blockIdx.x`, with one over each axis of threads that it uses inside. Below
/// those it is as `lower` leaves a function, but for barriers and loops that are marked to unroll. A buffer
/// that it allocates is a block's if it is shared, and otherwise a thread's. A truncating division of indices
/// has no negative operand.
std::vector<PrimFunc> lower_for_gpu(const PrimFunc& func, const Target& target,
                                    std::vector<std::string>& notes);

bool is_gpu_kernel(const PrimFunc& func);
/// Of a block, along x, y and z.
std::array<int64_t, 3> thread_counts(const Stmt& kernel);
/// Whether some index of a kernel may not fit in 32 bits.
bool has_wide_indices(const Stmt& kernel);

/// Whether the shared memory of all that came before this loop may be used again.
bool starts_phase(const For& loop);

/// Where the texels of a flat buffer lie in an image.
struct ImageLayout {
  int64_t width = 0;  ///< With 0, the texels fill the rows of whatever image the kernel is given.
  int64_t pitch = 0;  ///< From row to row in the buffer: a power of two, so that no division finds a texel.
};
/// Nothing, unless lowering has made an image of the buffer.
std::optional<ImageLayout> image_layout_of(const Buffer& buffer);

/// The first element, if the vector `index` names neighbours from a multiple of `lanes` on, and a multiple of
/// them.
Expr aligned_start(const Expr& index, int64_t lanes);

/// The attribute that lists the positions of a function's buffers that no kernel ever writes.
inline constexpr std::string_view kConstantBuffers = "tir.constant_buffers";

/// The attribute of a function in whose textures the lanes that a store leaves out are padding.
inline constexpr std::string_view kPadsTexels = "tir.pads_texels";

}  // namespace tw
