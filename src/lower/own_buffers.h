#pragma once

#include <memory>

#include "arith/access.h"

namespace tw {

/// The temporaries that no other thread can touch, each with the statement in which it lives.
class OwnBuffers {
 public:
  /// `facts` hold at the allocation.
  void add(const Allocate& allocation, const Analyzer& facts);
  bool contains(const Buffer& buffer) const { return lives_.contains(buffer); }

  /// Whether nothing ever reads an element of a flat one that `index` can name where `facts` hold. The lanes
  /// past the edge of a tile are such, so storing to them does no harm.
  bool is_never_read(const Buffer& buffer, const Expr& index, const Analyzer& facts) const;

 private:
  struct Life;
  NodeMap<Buffer, std::shared_ptr<Life>> lives_;
};

}  // namespace tw
