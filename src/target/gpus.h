// The targets for GPUs.
#pragma once

#include <optional>

#include "target/options.h"
#include "target/target.h"

namespace tw {

/// Nothing, unless `kind` is the name of a GPU's API.
std::optional<Target> gpu_target(std::string_view kind, TargetOptions& options);

std::string gpu_target_text(const Target& target);

}  // namespace tw
