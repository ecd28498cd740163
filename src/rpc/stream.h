#pragma once

#include <cstddef>
#include <span>

#include "rpc/socket.h"

namespace tw::rpc {

using Bytes = std::span<std::byte>;
using ConstBytes = std::span<const std::byte>;

template <class T>
Bytes bytes_of(T& object) {
  return std::as_writable_bytes(std::span(&object, 1));
}

/// Bytes to and from a peer. Each operation waits, and throws `Fault::Connection` once the peer has gone.
class Stream {
 public:
  /// A good amount to move at a time: it stays in a core's cache from one copy to the next.
  static constexpr size_t kChunk = size_t{128} << 10;

  virtual ~Stream() = default;

  virtual void read(Bytes room, const Patience& patience) = 0;
  /// What is written may stay queued until `flush`.
  virtual void write(ConstBytes bytes, const Patience& patience) = 0;
  virtual void flush(const Patience& patience) = 0;
};

}  // namespace tw::rpc
