#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tw::runtime {

/// One entry of a cache on disk, which any number of threads and processes may share. It lies in a `section`
/// of TILEWRIGHT_CACHE_DIR, or else of "tilewright" in the user's cache. Where that cannot be used, nothing
/// is kept. A section holds TILEWRIGHT_CACHE_MB mebibytes, by default 256, of the entries that were used
/// last.
class CacheEntry {
 public:
  /// A section of many small entries is split into `shares`, so that making room reads one short folder.
  CacheEntry(std::string_view section, std::string key, unsigned shares = 1);

  /// Empty if there is none, or it is damaged.
  std::string read() const;
  void write(std::string_view value) const;

 private:
  std::string key_;
  uintmax_t most_bytes_;  ///< Of its folder.
  std::filesystem::path path_;
};

}  // namespace tw::runtime
