// Jobs and their results as bytes. Only the build of Tilewright that wrote them is sure to read them.
#pragma once

#include "optimize/kernel_job.h"

namespace tw {

/// Empty if the target has something that its text and the sizes of its caches do not say.
std::string pack(const KernelJob& job);
std::string pack(const BuiltKernel& kernel);

KernelJob unpack_job(std::string_view bytes);
BuiltKernel unpack_kernel(std::string_view bytes);

}  // namespace tw
