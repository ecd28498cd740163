// A file is a line with a checksum of the rest, the key, and the value.
#include "runtime/disk_cache.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>

#include "runtime/core/checksum.h"

namespace tw::runtime {
namespace {

namespace fs = std::filesystem;

uintmax_t section_bytes() {
  constexpr uintmax_t kUsual = 256;
  const char* text = std::getenv("TILEWRIGHT_CACHE_MB");
  char* end = nullptr;
  const uintmax_t given = text ? std::strtoull(text, &end, 10) : 0;
  return (end == text ? kUsual : std::min<uintmax_t>(given, UINT32_MAX)) << 20;
}

fs::path cache_folder() {
  const std::pair<const char*, const char*> choices[] = {
      {"TILEWRIGHT_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "tilewright"}, {"HOME", ".cache/tilewright"}};
  for (const auto& [variable, rest] : choices) {
    const char* base = std::getenv(variable);
    if (base && *base) return fs::path(base) / rest;
  }
  return {};
}

uint64_t digest(std::string_view bytes) { return format::checksum(bytes.data(), bytes.size()); }

void remove_oldest(const fs::path& folder, uintmax_t most_bytes) {
  std::error_code ignored;
  std::multimap<fs::file_time_type, fs::path, std::greater<>> files;
  for (fs::directory_iterator file(folder, ignored); file != fs::directory_iterator();
       file.increment(ignored))
    files.emplace(file->last_write_time(ignored), file->path());
  uintmax_t total = 0;
  for (const auto& [time, path] : files) {
    const uintmax_t bytes = fs::file_size(path, ignored);
    if (!ignored && (total += bytes) > most_bytes) fs::remove(path, ignored);
  }
}

}  // namespace

CacheEntry::CacheEntry(std::string_view section, std::string key, unsigned shares)
    : key_(std::to_string(key.size()) + ' ' + std::move(key)), most_bytes_(section_bytes() / shares) {
  const fs::path folder = cache_folder();
  if (folder.empty() || most_bytes_ == 0) return;
  const uint64_t number = digest(key_);
  path_ = folder / section / (shares > 1 ? std::to_string(number % shares) : "") / std::to_string(number);
}

std::string CacheEntry::read() const {
  std::ifstream file(path_, std::ios::binary);
  std::string checksum;
  if (!std::getline(file, checksum)) return {};
  std::ostringstream stream;
  stream << file.rdbuf();
  const std::string rest = stream.str();
  if (std::to_string(digest(rest)) != checksum || !rest.starts_with(key_)) return {};
  std::error_code ignored;
  fs::last_write_time(path_, fs::file_time_type::clock::now(), ignored);
  return rest.substr(key_.size());
}

void CacheEntry::write(std::string_view value) const {
  if (path_.empty() || value.empty() || key_.size() + value.size() > most_bytes_) return;
  std::error_code ignored;
  fs::create_directories(path_.parent_path(), ignored);
  const fs::path partial = path_.string() + '.' + std::to_string(gettid());
  const std::string rest = key_ + std::string(value);
  std::ofstream(partial, std::ios::binary) << digest(rest) << '\n' << rest;
  fs::rename(partial, path_, ignored);
  remove_oldest(path_.parent_path(), most_bytes_);
}

}  // namespace tw::runtime
