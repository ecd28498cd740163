// A stream of bytes over a socket, encrypted or plain.
#pragma once

#include <openssl/bio.h>

#include <optional>
#include <vector>

#include "rpc/key.h"
#include "rpc/stream.h"

namespace tw::rpc {

enum class Side : uint8_t { Client, Server };

/// Every operation throws `Fault::Connection` once the peer has gone.
class Channel final : public Stream {
 public:
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}
  Channel(Descriptor socket, const Key& key, Side side);
  Channel(const Channel&) = delete;
  ~Channel() override;

  const Descriptor& socket() const { return socket_; }

  // For an event loop. None of these waits. Call `notice` with what `poll` says of the socket.

  /// Whether the handshake is done.
  bool try_handshake();
  /// How many bytes were there to read.
  size_t try_read(Bytes room);
  void queue(ConstBytes bytes);
  /// Whether all that was queued has been sent.
  bool try_flush();
  size_t queued() const { return output_.size() - sent_; }
  void notice(short events) { is_drained_ = is_drained_ && (events & ~POLLOUT) == 0; }

  // These wait.

  void handshake(const Patience& patience);
  void read(Bytes room, const Patience& patience) override;
  void write(ConstBytes bytes, const Patience& patience) override;
  void flush(const Patience& patience) override;

 private:
  static const BIO_METHOD* transport();
  size_t receive(Bytes room) noexcept;
  void await_input(const Patience& patience);
  /// Returns if an operation on the TLS connection only lacked input, and otherwise throws.
  void expect_more(int result);

  Descriptor socket_;
  std::optional<Key> key_;
  SSL* tls_ = nullptr;
  std::vector<std::byte> input_;  ///< As it came from the socket; `unread_` is the rest of it.
  ConstBytes unread_;
  std::vector<std::byte> output_;  ///< As it goes to the socket.
  size_t sent_ = 0;
  bool is_drained_ = false;  ///< The socket had no more, so asking again before `poll` would waste a call.
  bool has_ended_ = false;
};

}  // namespace tw::rpc
