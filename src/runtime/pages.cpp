#include "runtime/pages.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <system_error>

#include "runtime/descriptor.h"
#include "runtime/error.h"

namespace tw::runtime {
namespace {

constexpr size_t kLargePage = format::kLargePage;
constexpr int kAdviseCollapse = 25;  // MADV_COLLAPSE, from Linux 6.1, which older headers lack.

size_t align_up(size_t size, size_t alignment) { return (size + alignment - 1) / alignment * alignment; }

/// Like mmap, but at the start of a large page if `size` could fill one. Null on failure.
char* map(size_t size, int protection, int flags, int descriptor) {
  const size_t slack = size >= kLargePage ? kLargePage : 0;
  size = align_up(size, getpagesize());
  void* room = mmap(nullptr, size + slack, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) return nullptr;
  const auto address = reinterpret_cast<uintptr_t>(room);
  const size_t before = slack ? align_up(address, kLargePage) - address : 0;
  char* start = static_cast<char*>(room) + before;
  if (mmap(start, size, protection, flags | MAP_FIXED, descriptor, 0) == MAP_FAILED) {
    munmap(room, size + slack);
    return nullptr;
  }
  if (before > 0) munmap(room, before);
  if (slack > 0) {
    munmap(start + size, slack - before);
    madvise(start, size, MADV_HUGEPAGE);
  }
  return start;
}

/// Rounds up to whole large pages if the last would be at least a quarter full.
size_t padded(size_t bytes) {
  return bytes % kLargePage >= kLargePage / 4 ? align_up(bytes, kLargePage) : bytes;
}

/// Of the whole large pages within a block.
void advise_large_pages(void* memory, size_t bytes, int advice) {
  if (std::align(kLargePage, kLargePage, memory, bytes))
    madvise(memory, bytes / kLargePage * kLargePage, advice);
}

/// malloc itself keeps smaller ones.
constexpr size_t kHugeBlock = 16 << 20;
std::atomic<void*> spare_block{nullptr};

}  // namespace

void prefer_large_pages(void* memory, size_t bytes) { advise_large_pages(memory, bytes, MADV_HUGEPAGE); }

void* allocate_block(size_t bytes) {
  if (bytes >= kHugeBlock) {
    void* block = spare_block.exchange(nullptr);
    if (malloc_usable_size(block) >= bytes && malloc_usable_size(block) / 2 < bytes) return block;
    std::free(block);
  }
  void* block = std::malloc(bytes);
  if (block && bytes >= 2 * kLargePage) prefer_large_pages(block, bytes);
  return block;
}

void free_block(void* block) {
  if (const size_t bytes = malloc_usable_size(block); bytes >= kHugeBlock) {
    advise_large_pages(block, bytes, MADV_FREE);
    block = spare_block.exchange(block);
  }
  std::free(block);
}

Allocator page_allocator() {
  return {
      [](size_t bytes) -> void* {
        return map(padded(bytes), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
      },
      [](void* memory, size_t bytes) { munmap(memory, padded(bytes)); },
  };
}

MappedFile::MappedFile(const std::string& path) {
  const auto unreadable = [&](const std::string& reason) {
    return Error(TW_ERROR_FILE, "cannot read '" + path + "': " + reason);
  };
  const auto system_error = [&] { return unreadable(std::generic_category().message(errno)); };

  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) throw system_error();
  if (!S_ISREG(status.st_mode)) {
    throw unreadable(S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file");
  }
  size_ = status.st_size;
  if (size_ == 0) return;
  data_ = map(size_, PROT_READ, MAP_SHARED, file.get());
  if (!data_) throw system_error();
}

MappedFile::~MappedFile() {
  if (data_) munmap(data_, size_);
}

void MappedFile::gather_into_large_pages(Table<char> part) {
  if (part.size >= kLargePage) {
    madvise(const_cast<char*>(part.data), part.size / kLargePage * kLargePage, kAdviseCollapse);
  }
}

}  // namespace tw::runtime
