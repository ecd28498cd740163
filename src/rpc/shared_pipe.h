// A stream between a process and its child, through memory that both map.
#pragma once

#include <memory>

#include "rpc/stream.h"

namespace tw::rpc {

/// One end. Each way is a ring, which TLS fills and drains in place. A socket pair carries no data: it wakes
/// an end that sleeps, and shows when the other has gone. Whatever a wild kernel writes over the shared
/// memory, each end stays inside it.
class SharedPipe final : public Stream {
 public:
  /// Two ends. After a fork, each process drops the other's.
  static std::pair<std::unique_ptr<SharedPipe>, std::unique_ptr<SharedPipe>> make();

  // For an event loop. These give at most `kChunk` bytes.

  /// Where the next bytes go, of which `commit` then sends the first `count`.
  Bytes room() const;
  void commit(size_t count);
  /// The next bytes from the peer, of which `consume` then frees the first `count`.
  ConstBytes arrived() const;
  void consume(size_t count);
  /// Whether `wait` has seen the peer go. What it sent before can still be read.
  bool has_ended() const { return !bell_; }
  /// Polls `descriptors` until `time`, or until `is_ready` of this pipe. It takes the first for its own use.
  void wait(std::span<pollfd> descriptors, double time, const std::function<bool()>& is_ready);

  void read(Bytes room, const Patience& patience) override;
  void write(ConstBytes bytes, const Patience& patience) override;
  void flush(const Patience&) override {}

 private:
  struct Half;

  SharedPipe(std::shared_ptr<Half> own, Half& peer, Descriptor bell)
      : own_(std::move(own)), peer_(peer), bell_(std::move(bell)) {}
  void await(const Patience& patience, const std::function<bool()>& is_ready);
  void wake_peer();

  std::shared_ptr<Half> own_;
  Half& peer_;
  Descriptor bell_;
};

}  // namespace tw::rpc
