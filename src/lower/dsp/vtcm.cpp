#include "ir/builders.h"
#include "ir/visit.h"
#include "lower/dsp/passes.h"
#include "support/error.h"
#include "support/integer.h"
#include "support/text.h"

namespace tw {

std::string list_vtcm_buffers(const Stmt& root) {
  std::string text;
  for_each_stmt(root, [&](const Stmt& stmt) {
    if (!stmt.as<Allocate>()) return;
    for (const Buffer& buffer : stmt.as<Allocate>()->buffers) {
      const auto bytes = const_int(element_count(buffer->shape) * buffer->dtype.bytes());
      if (bytes && is_in_vtcm(buffer)) append_item(text, fmt::format("{} ({} bytes)", buffer->name, *bytes));
    }
  });
  return text;
}

int64_t vtcm_needed(const Stmt& root) {
  int64_t bytes = 0;
  if (root) for_each_child(root, [&](const Stmt& child) { bytes = std::max(bytes, vtcm_needed(child)); });
  if (!root.as<Allocate>()) return bytes;
  for (const Buffer& buffer : root.as<Allocate>()->buffers) {
    if (is_in_vtcm(buffer))
      bytes += round_up(const_int(buffer->shape[0] * buffer->dtype.bytes()).value_or(0), kHvxBytes);
  }
  return bytes;
}

}  // namespace tw
