#include "ir/visit.h"
#include "lower/passes.h"
#include "lower/pipeline.h"

namespace tw {

Stmt use_implementations(const Stmt& root) {
  return rewrite_bottom_up(keep_steps_whole(root), [](const Stmt& stmt) {
    return stmt.as<Tensorized>() ? stmt.as<Tensorized>()->implementation : stmt;
  });
}

}  // namespace tw
