// A GPU's code in an artifact, shared by its writer and its reader. docs/artifact.md describes it.
//
// A variant whose triple names a GPU's API has no machine code for the CPU. Its library is a run of parts,
// one for each unit that was compiled. Each starts with a `GpuPart`, from which its ranges count.
#pragma once

#include <algorithm>
#include <optional>
#include <string_view>

#include "runtime/core/format.h"

namespace tw::format {

struct GpuApi {
  std::string_view name;  ///< Also the variant's triple.
  int32_t device_type;
};

inline constexpr GpuApi kGpuApis[] = {
    {"opencl", TW_DEVICE_OPENCL}, {"vulkan", TW_DEVICE_VULKAN}, {"cuda", TW_DEVICE_CUDA}};

struct GpuPart {
  uint64_t size;  ///< A multiple of TW_ALIGNMENT.
  /// An artifact with an entry for each of the outer one's kernels, which allocates and launches. Its own
  /// kernels are those below. A call passes the number of blocks, and then for each parameter its value, or
  /// its address and its size in bytes.
  Range host;
  Range kernels;     ///< GpuKernel
  Range parameters;  ///< GpuParameter
  Range messages;    ///< Range, of text
  Range needs;       ///< Features, with commas between.
};

struct GpuKernel {
  Range code;           ///< OpenCL C, SPIR-V or a cubin. Kernels may share it.
  Range portable_code;  ///< PTX, for CUDA.
  Span parameters;
  Span messages;  ///< Of the checks that may fail.
  uint32_t threads[3];
  uint32_t shared_bytes;
};

struct GpuParameter {
  enum Kind : uint32_t {
    Buffer,
    Image,
    Scalar,
    Status,     ///< A buffer that holds a `GpuStatus`. The runtime gives this one and the next.
    Ticket,     ///< The int32 that stands for the kernel's first message.
    TensorMap,  ///< CUDA's description of the last buffer before it, as a matrix. The runtime makes it.
  };

  Kind kind;
  TwDataType dtype;
  uint32_t is_written;
  /// In texels. With 0, the texels fill the rows of an image of any width. Of a tensor map, in elements.
  uint32_t image_width;
  uint32_t box_rows;  ///< Of a tensor map: how many rows of 128 bytes one copy moves.
};

/// Where the first check to fail says so.
struct GpuStatus {
  int32_t ticket;  ///< 0 until then.
  int32_t unused;
  int64_t values[kMaxCheckValues];
};

/// A buffer starts at a multiple of this many bytes, the most that one access moves.
inline constexpr int64_t kGpuVectorBytes = 16;
/// Each takes 8 of the 128 bytes that every Vulkan device can push.
inline constexpr size_t kMaxVulkanScalars = 16;

/// A texture's last axis has the four channels of a texel. Of the others, those from the one that this
/// returns make the width of its image, and those before it the height. Nothing, for the tag of any other
/// scope.
constexpr std::optional<int64_t> first_width_axis(std::string_view tag, int64_t rank) {
  if (tag == ".texture") return std::max<int64_t>(rank - 2, 0);
  if (tag == ".texture-weight") return std::clamp<int64_t>(rank - 1, 0, 1);
  if (tag == ".texture-nhwc") return std::clamp<int64_t>(rank - 1, 0, 2);
  return std::nullopt;
}

static_assert(sizeof(GpuPart) == 88 && sizeof(GpuKernel) == 64 && sizeof(GpuParameter) == 20);

}  // namespace tw::format
