#pragma once

#include <array>
#include <set>
#include <string>
#include <vector>

#include "ir/stmt.h"
#include "runtime/gpu/format.h"
#include "target/target.h"

namespace tw {

/// A kernel in its target's language, and what the runtime must know of it.
struct GpuSource {
  std::string text;
  std::array<int64_t, 3> threads;
  int64_t shared_bytes = 0;
  std::vector<format::GpuParameter> parameters;  ///< The buffers, the scalars, and any status and ticket.
  std::vector<std::string> messages;
  std::set<std::string> needs;  ///< The device's features.
};

/// `kernel` is one of those from `lower_for_gpu`. The sources of OpenCL and CUDA may be joined.
GpuSource print_opencl(const PrimFunc& kernel);
GpuSource print_cuda(const PrimFunc& kernel);
GpuSource print_glsl(const PrimFunc& kernel, const Target& target);

}  // namespace tw
