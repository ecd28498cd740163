// The architectures and CPUs that Tilewright knows. Lists are words with spaces between; names are LLVM's.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace tw {

struct CpuFeature {
  std::string_view name;
  std::string_view implies;
};

struct CpuModel {
  std::string_view names;  ///< CPUs that are alike in all that follows.
  std::string_view features;
  int64_t pipe_bits;  ///< A wider vector takes several turns in a pipe.
  double fma_pipes;
  double load_pipes;
  int64_t l1_kib;
  int64_t l2_kib;
  bool follows_streams = false;
};

struct Architecture {
  std::string_view names;     ///< As the first part of a triple.
  std::string_view baseline;  ///< Features that every such CPU has.
  std::string_view unused;    ///< Features that may be asked for, but that generated code has no use for.
  std::span<const CpuFeature> features;  ///< Each after those that it implies.
  std::span<const CpuModel> cpus;        ///< The baseline first.
  std::span<const CpuFeature> versions;  ///< Of the architecture. Each is no feature, but stands for some.
};

extern const Architecture kX86;
extern const Architecture kAArch64;

}  // namespace tw
