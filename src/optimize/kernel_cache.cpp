#include "optimize/kernel_cache.h"

#include <link.h>

#include <cstring>
#include <span>

#include "codegen/llvm/compile.h"
#include "optimize/kernel_bytes.h"
#include "runtime/disk_cache.h"

namespace tw {
namespace {

constexpr unsigned kShares = 32;

/// The linker's note that is a hash of a loaded file, or nothing.
std::string build_id(const dl_phdr_info& file) {
  const auto padded = [](size_t bytes) { return (bytes + 3) / 4 * 4; };
  for (const ElfW(Phdr) & segment : std::span(file.dlpi_phdr, file.dlpi_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
    const auto* notes = reinterpret_cast<const char*>(file.dlpi_addr + segment.p_vaddr);
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment.p_memsz;) {
      ElfW(Nhdr) note;
      std::memcpy(&note, notes + at, sizeof note);
      at += sizeof note + padded(note.n_namesz);
      if (note.n_type == NT_GNU_BUILD_ID) return {notes + at, note.n_descsz};
      at += padded(note.n_descsz);
    }
  }
  return {};
}

bool holds_this_code(const dl_phdr_info& file) {
  const auto own = reinterpret_cast<uintptr_t>(&holds_this_code);
  for (const ElfW(Phdr) & segment : std::span(file.dlpi_phdr, file.dlpi_phnum)) {
    if (segment.p_type == PT_LOAD && own - (file.dlpi_addr + segment.p_vaddr) < segment.p_memsz) return true;
  }
  return false;
}

/// Tells this compiler from any other: its own build, and those of LLVM and, for CUDA, NVRTC. Empty if its
/// own cannot be told.
std::string compiler_identity(const Target& target) {
  struct Search {
    bool wants_nvrtc;
    std::string own;
    std::string libraries;
  } search{target.kind == TargetKind::Cuda};
  dl_iterate_phdr(
      [](dl_phdr_info* file, size_t, void* data) {
        auto& [wants_nvrtc, own, libraries] = *static_cast<Search*>(data);
        const char* name = file->dlpi_name;
        if (holds_this_code(*file)) own = build_id(*file);
        // A GPU's driver may have loaded another LLVM.
        const bool is_llvm =
            std::strstr(name, "libLLVM") && std::strstr(name, std::to_string(llvm_version()).c_str());
        if (is_llvm || (wants_nvrtc && std::strstr(name, "libnvrtc."))) libraries += name + build_id(*file);
        return 0;
      },
      &search);
  return search.own.empty() ? "" : search.own + search.libraries;
}

}  // namespace

BuiltKernel build_or_recall(const KernelJob& job) {
  if (job.target.kind == TargetKind::C || job.target.kind == TargetKind::Interp) return job.build();
  const std::string compiler = compiler_identity(job.target);
  const std::string question = pack(job);
  if (compiler.empty() || question.empty()) return job.build();

  const runtime::CacheEntry entry("kernels", compiler + question, kShares);
  if (const std::string answer = entry.read(); !answer.empty()) return unpack_kernel(answer);
  BuiltKernel built = job.build();
  if (!built.unit.reaches_outside()) entry.write(pack(built));
  return built;
}

}  // namespace tw
