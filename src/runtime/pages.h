// Memory from the operating system, in large pages where it has them: a model streams through far more memory
// than the TLB covers with small ones.
#pragma once

#include <cstddef>
#include <string>

#include "runtime/core/artifact_view.h"
#include "runtime/core/memory.h"

namespace tw::runtime {

Allocator page_allocator();

/// For memory that may be new to the process, whose small pages would each fault when they are first written.
void prefer_large_pages(void* memory, size_t bytes);

/// Like malloc and free. Faulting in new pages costs as much as filling them, so the last huge block that was
/// freed is kept for one of about its size. The system may take its pages meanwhile.
void* allocate_block(size_t bytes);
void free_block(void* block);

/// A whole file, mapped for reading. It stays valid if the file is deleted or replaced by renaming.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  Table<char> bytes() const { return {data_, size_}; }

  /// Asks for a part that is in memory to be moved into large pages. The system may decline.
  static void gather_into_large_pages(Table<char> part);

 private:
  char* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace tw::runtime
