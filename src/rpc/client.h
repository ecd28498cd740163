#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "rpc/channel.h"
#include "rpc/frame.h"

namespace tw::rpc {

struct ClientOptions {
  std::string device_key;           ///< If both the client and the server have one, they must agree.
  std::string ticket;               ///< From a tracker, or empty.
  double session_seconds = kNever;  ///< From the moment that the server takes the session.
  double call_seconds = kNever;
  double silence = kNever;
  std::function<void()> on_wait;  ///< If it throws, the session ends.
};

/// One session. Threads may share it, and take turns.
class Client {
 public:
  Client(Address address, const Key& key, ClientOptions options);

  /// One round trip. After a fault that ends the session, every call throws `Fault::Closed`.
  Values call(const std::string& operation, Values arguments);
  /// The worker frees the object at the next call. This never waits for a call.
  void drop(Handle handle);
  /// Ends the session, and any call that another thread is in.
  void close();

 private:
  Values exchange(const Frame& request);
  Values await_reply(const Patience& patience);
  [[noreturn]] void end_with(const Error& error);

  const Address address_;
  const ClientOptions options_;
  const int process_;  ///< A forked child has a copy of the connection, which it must not use.
  std::timed_mutex turn_;
  std::optional<Channel> channel_;
  std::string why_ended_ = "it was closed";
  std::atomic<bool> is_closing_ = false;
  std::mutex dropped_mutex_;
  std::string dropped_;
};

}  // namespace tw::rpc
