#include "runtime/kernels.h"

#include <dlfcn.h>
#include <linux/memfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "runtime/cpu.h"
#include "runtime/descriptor.h"
#include "runtime/error.h"
#include "runtime/gpu/code.h"

#ifdef __ANDROID__
#include <android/dlext.h>
#endif

namespace tw::runtime {
namespace {

const format::Variant& choose_variant(const ArtifactView& artifact, const std::string& name) {
  std::string reason;
  for (const format::Variant& variant : artifact.variants) {
    reason = why_incompatible(artifact.text(variant.triple), artifact.text(variant.features));
    if (reason.empty()) return variant;
  }
  throw Error(TW_ERROR_ARTIFACT, name + " " + reason + "; compile it for this machine");
}

/// dlopen caches by path, and descriptors are reused. So spell the file's number in binary, with "./" and
/// "//", which change a path's text and not its meaning. A counter would not do: a process may hold several
/// copies of this runtime, as the compiler has one of its own.
std::string unique_path(int descriptor) {
  struct stat file{};
  fstat(descriptor, &file);
  std::string path = "/proc/self/fd/";
  for (uint64_t bits = file.st_ino; bits != 0; bits >>= 1) path += bits & 1 ? "./" : "//";
  return path + std::to_string(descriptor);
}

/// Loads a private copy, so that the code that runs is the code that was checked, wherever the file lies.
void* open_library(Table<char> elf, const std::string& name) {
  const auto refusal = [&](TwStatus status, const std::string& reason) {
    return Error(status, "cannot load the code of " + name + ": " + reason);
  };
  // Bionic has no function for this before Android 11.
  const Descriptor copy(static_cast<int>(syscall(SYS_memfd_create, "tilewright-kernels", MFD_CLOEXEC)));
  if (!copy || write(copy.get(), elf.data, elf.size) != static_cast<ssize_t>(elf.size)) {
    throw refusal(TW_ERROR_FILE, std::generic_category().message(errno));
  }
  const std::string path = unique_path(copy.get());
#ifdef __ANDROID__
  // Android's loader takes the descriptor itself, and so needs no leave to open it again.
  const android_dlextinfo source{.flags = ANDROID_DLEXT_USE_LIBRARY_FD, .library_fd = copy.get()};
  void* library = android_dlopen_ext(path.c_str(), RTLD_NOW | RTLD_LOCAL, &source);
#else
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
#endif
  if (library) return library;
  std::string_view reason = dlerror();
  if (reason.starts_with(path + ": ")) reason.remove_prefix(path.size() + 2);
  throw refusal(TW_ERROR_ARTIFACT, std::string(reason));
}

}  // namespace

Kernels::Kernels(const ArtifactView& artifact, const std::string& name, Table<char> container) {
  if (artifact.kernels.size == 0 || device_type_of(artifact) != TW_DEVICE_CPU) return;
  const Table<char> own = artifact.library(choose_variant(artifact, name));
  library_.reset(open_library(own.size > 0 ? own : container, name));
  for (const format::Text symbol : artifact.kernels) {
    void* function = dlsym(library_.get(), artifact.text(symbol));
    if (!function) throw Error(TW_ERROR_ARTIFACT, name + " lacks its kernel '" + artifact.text(symbol) + "'");
    functions_.push_back(reinterpret_cast<TwFunction>(function));
  }
}

void Kernels::Close::operator()(void* library) const { dlclose(library); }

}  // namespace tw::runtime
