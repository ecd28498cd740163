#pragma once

#include "optimize/kernel_job.h"

namespace tw {

/// The same as `job.build()`, but from the disk cache if this very build of the compiler has done the job
/// before. Code that depends on anything else, such as the system's C compiler or an imported file, is not
/// kept.
BuiltKernel build_or_recall(const KernelJob& job);

}  // namespace tw
