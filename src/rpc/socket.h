// TCP, and waiting with a limit.
#pragma once

#include <poll.h>

#include <functional>
#include <limits>
#include <span>
#include <string>
#include <utility>

#include "rpc/fault.h"
#include "runtime/descriptor.h"

namespace tw::rpc {

using runtime::Descriptor;

inline constexpr double kNever = std::numeric_limits<double>::infinity();

/// Seconds on a steady clock.
double now();
/// "2.5 s"
std::string seconds_text(double seconds);

/// How long a blocking operation waits.
struct Patience {
  double silence = kNever;   ///< Seconds in which nothing moves.
  double deadline = kNever;  ///< On the clock of `now`.
  /// Called a few times a second while waiting, and after a signal. It may throw.
  std::function<void()> on_wait;
  mutable double last_called = now();

  /// Returns when `descriptor` has one of `events`, or throws `Fault::Timeout`.
  void wait(int descriptor, short events) const;
};

/// `poll` until a time on the clock of `now`. Returns whether any descriptor is ready.
bool poll_until(std::span<pollfd> descriptors, double time);

/// Spins for a moment, and returns whether `is_ready` in that time. Waking a sleeping CPU takes longer than a
/// small call does.
bool spin_until(const std::function<bool()>& is_ready);

struct Address {
  std::string host;
  int port = 0;

  std::string text() const;
};

/// Listens on the first free port from `address.port` up to `port_end`, exclusive. Port 0 is any.
Descriptor listen_on(const Address& address, int port_end);
/// Null if nobody is waiting.
Descriptor accept_from(const Descriptor& listener);
Descriptor connect_to(const Address& address, const Patience& patience);
std::pair<Descriptor, Descriptor> socket_pair();

Address local_address(const Descriptor& socket);
Address peer_address(const Descriptor& socket);

}  // namespace tw::rpc
