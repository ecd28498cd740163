#include "codegen/gpu/compile.h"

#include <cstring>

#include "codegen/files.h"
#include "codegen/gpu/compilers.h"
#include "codegen/gpu/host_side.h"
#include "codegen/source/gpu.h"
#include "lower/gpu/lower.h"
#include "support/error.h"
#include "support/integer.h"
#include "support/text.h"

namespace tw {
namespace {

GpuSource source_of(const PrimFunc& kernel, const Target& target) {
  GpuSource source = target.kind == TargetKind::OpenCl   ? print_opencl(kernel)
                     : target.kind == TargetKind::Vulkan ? print_glsl(kernel, target)
                                                         : print_cuda(kernel);
  if (source.shared_bytes > target.gpu.shared_bytes)
    fail(ErrorKind::Unsupported, "a block needs {} bytes of shared memory, but the target has {}",
         source.shared_bytes, target.gpu.shared_bytes);
  return source;
}

/// Every GPU of sm_90 is also one of sm_90a, whose instructions its tensor cores need.
std::string architecture_of(const Target& target) { return target.has("wgmma") ? "sm_90a" : target.cpu; }

class PartWriter {
 public:
  explicit PartWriter(const Target& target) : target_(target) {}

  std::string write(const Unit& unit) {
    Artifact host{.variants = {{.triple = target_.triple}}};
    for (const PrimFunc& func : unit.functions) {
      if (!is_gpu_kernel(func)) continue;
      host.kernels.push_back(func.name);
      add_kernel(source_of(func, target_));
    }
    for (const PrimFunc& func : unit.functions) {
      if (!is_gpu_kernel(func)) add_host_side(host, func);
    }
    format::GpuPart part{.host = append(read_file(ArtifactFile(std::move(host)).path())),
                         .kernels = append(kernels_),
                         .parameters = append(parameters_),
                         .messages = append(messages_),
                         .needs = append(joined({needs_.begin(), needs_.end()}, ","))};
    bytes_.resize(part.size = round_up(std::ssize(bytes_), TW_ALIGNMENT));
    std::memcpy(bytes_.data(), &part, sizeof part);
    return std::move(bytes_);
  }

 private:
  template <class Table>
  format::Range append(const Table& table) {
    bytes_.resize(round_up(std::ssize(bytes_), TW_ALIGNMENT));
    const format::Range range{bytes_.size(), std::span(table).size_bytes()};
    if (!table.empty()) bytes_.append(reinterpret_cast<const char*>(table.data()), range.size);
    return range;
  }

  void add_kernel(const GpuSource& source) {
    format::GpuKernel& kernel = kernels_.emplace_back();
    if (target_.kind == TargetKind::Cuda) {
      const CudaCode code = compile_cuda(source.text, architecture_of(target_));
      kernel.code = append(code.cubin);
      kernel.portable_code = append(code.ptx);
    } else {
      kernel.code = append(target_.kind == TargetKind::Vulkan ? compile_glsl(source.text) : source.text);
    }
    kernel.parameters = {static_cast<uint32_t>(parameters_.size()),
                         static_cast<uint32_t>(source.parameters.size())};
    kernel.messages = {static_cast<uint32_t>(messages_.size()),
                       static_cast<uint32_t>(source.messages.size())};
    std::ranges::copy(source.threads, kernel.threads);
    kernel.shared_bytes = source.shared_bytes;
    parameters_.insert(parameters_.end(), source.parameters.begin(), source.parameters.end());
    for (const std::string& message : source.messages) messages_.push_back(append(message));
    needs_.insert(source.needs.begin(), source.needs.end());
  }

  const Target& target_;
  std::string bytes_ = std::string(sizeof(format::GpuPart), '\0');
  std::vector<format::GpuKernel> kernels_;
  std::vector<format::GpuParameter> parameters_;
  std::vector<format::Range> messages_;
  std::set<std::string> needs_;
};

}  // namespace

std::string compile_for_gpu(const Unit& unit, const Target& target, Output output) {
  if (output == Output::Object) return PartWriter(target).write(unit);
  if (output == Output::LlvmIr || (output == Output::Assembly && target.kind != TargetKind::Cuda))
    fail(ErrorKind::Unsupported, "the code for {} can be had only as source", target.triple);
  std::string text;
  for (const PrimFunc& func : unit.functions) {
    if (is_gpu_kernel(func)) text += source_of(func, target).text;
  }
  return output == Output::Assembly ? compile_cuda(text, architecture_of(target)).ptx : text;
}

}  // namespace tw
