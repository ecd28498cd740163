#pragma once

#include <string>

#include "optimize/compile_kernels.h"
#include "optimize/kernel_cost.h"

namespace tw {

/// The JSON object that docs/tools.md describes. Nothing in it differs between two compilations of one model.
std::string write_report(const Target& target, const std::vector<GraphFunction>& functions,
                         const std::vector<CompiledKernel>& kernels, std::optional<int64_t> arena,
                         int64_t weight_bytes, const std::string& interface, const ExampleSizes& sizes);

}  // namespace tw
