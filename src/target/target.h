// What the compiler knows of the machine that it compiles for.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/type.h"

namespace tw {

enum class TargetKind : uint8_t {
  Llvm,    ///< Machine code for a CPU.
  C,       ///< Portable source, which the system's compiler builds. Its other fields are as for the next.
  Interp,  ///< The reference interpreter. Its other fields describe a modest CPU, the same on every host.
  OpenCl,  ///< A GPU, as are those below. Only `gpu` and `features` describe one, and for CUDA, `cpu`.
  Vulkan,
  Cuda,
};

/// What is known of a GPU. A block is what OpenCL and Vulkan call a work group.
struct GpuLimits {
  int64_t max_threads = 1024;  ///< Of a block.
  int64_t shared_bytes = 32 << 10;
  int64_t image_limit = 16384;  ///< Of the width and of the height, in texels.
  int64_t units = 128;          ///< How many blocks it takes to keep the whole GPU at work.
  /// Its caches serve tiles as fast as shared memory would, so staging them there only adds barriers.
  bool prefers_caches = false;
  bool uses_textures = false;  ///< Whether graphs keep their images and weights in them.

  bool operator==(const GpuLimits&) const = default;
};

struct Target {
  TargetKind kind = TargetKind::Interp;
  std::string triple;  ///< Such as "x86_64-unknown-linux-gnu".
  /// LLVM's name of the CPU to tune for. It allows no instruction: only `features` does.
  std::string cpu;
  /// LLVM's names of all that generated code may use beyond the architecture's baseline (SSE2, NEON), with
  /// whatever they imply. An artifact lists exactly these as needed.
  std::vector<std::string> features;

  int64_t pointer_bits = 64;
  int64_t vector_bits = 128;
  int64_t vector_registers = 16;
  bool has_fma = false;
  /// It takes a vector in halves, so that one of half the width goes twice as fast.
  bool halves_vectors = false;
  double fma_per_cycle = 1;      ///< Multiply-adds of full-width vectors, fused or not.
  double loads_per_cycle = 2;    ///< Of full-width vectors, from the first cache.
  int64_t l1_bytes = 32 << 10;   ///< The data cache of one core.
  int64_t l2_bytes = 256 << 10;  ///< Likewise; of a shared cache, one core's share.
  int64_t cache_line_bytes = 64;
  /// It fetches a long stream from memory ahead by itself, and hints along that stream only slow it down.
  bool follows_streams = false;
  int64_t vtcm_bytes = 0;  ///< A Hexagon's tightly coupled memory, the scope "global.vtcm".
  GpuLimits gpu;

  /// How many elements of `type` fill a vector register.
  int64_t lanes(DataType type) const { return vector_bits / type.bits; }
  /// The width in which arithmetic on `type` is done: a 16-bit float counts as float32, unless the CPU has
  /// it.
  int64_t working_bits(DataType type) const {
    const bool is_native = !type.is_float() || type.bits > 16 ||
                           (type.code == TypeCode::Float && (has("fullfp16") || is_hexagon()));
    return is_native ? type.bits : 32;
  }
  bool has(std::string_view feature) const { return std::ranges::find(features, feature) != features.end(); }
  bool is_gpu() const { return kind >= TargetKind::OpenCl; }
  bool is_x86() const { return triple.starts_with("x86_64"); }
  bool is_arm() const { return triple.starts_with("aarch64"); }

  bool is_hexagon() const { return triple.starts_with("hexagon"); }

  bool operator==(const Target&) const = default;
};

/// Reads, in any letter case:
///
///   cpu, llvm                         this machine, with the vector instructions that its system allows
///   llvm -mtriple=T -mcpu=C -mattr=A  each is optional; A is a list such as +avx2,-fma; C may be `native`
///   hexagon -mcpu=hexagonv73          a DSP with HVX; also -vtcm-capacity=BYTES and -mattr=-hvx-qfloat
///   c                                 portable C
///   interp, stackvm                   the reference interpreter
///   opencl, vulkan, cuda              with the options in target/gpus.cpp
///
/// With -mtriple and no -mcpu, the CPU is the architecture's baseline. With -mattr alone, it is this machine.
Target parse_target(std::string_view text);

/// The least CPU of this machine's architecture.
Target host_baseline();

/// Text that `parse_target` reads back to the same instructions and tuning. Cache sizes are not part of it.
std::string to_string(const Target& target);

}  // namespace tw
