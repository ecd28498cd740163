#include "rpc/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <memory>

namespace tw::rpc {
namespace {

constexpr int kFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr double kTick = 0.1;

void set_option(const Descriptor& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

/// A peer whose machine or network has gone is noticed within half a minute, even while the session is idle.
Descriptor tuned(Descriptor socket) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 10);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 4);
  return socket;
}

std::unique_ptr<addrinfo, void (*)(addrinfo*)> resolve(const Address& address) {
  if (address.port < 0 || address.port > 65535 || address.host.find('\0') != std::string::npos) {
    throw Error(Fault::Argument, address.text() + " is no address: a port is from 0 to 65535");
  }
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int status =
          getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found)) {
    throw Error(Fault::Connection, "cannot find the host '" + address.host + "': " + gai_strerror(status));
  }
  return {found, freeaddrinfo};
}

Address address_of(const Descriptor& socket, int (*query)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  char host[NI_MAXHOST];
  char port[NI_MAXSERV];
  if (query(socket.get(), address, &size) != 0 ||
      getnameinfo(address, size, host, sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV) !=
          0) {
    fail_with_errno(Fault::Connection, "the connection has ended");
  }
  return {host, std::stoi(port)};
}

}  // namespace

void fail_with_errno(Fault fault, const std::string& what) {
  throw Error(fault, what + ": " + std::strerror(errno));
}

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::string seconds_text(double seconds) {
  char text[32];
  std::snprintf(text, sizeof text, "%g s", seconds);
  return text;
}

bool poll_until(std::span<pollfd> descriptors, double time) {
  const int milliseconds =
      time == kNever ? -1 : static_cast<int>(std::clamp(std::ceil((time - now()) * 1e3), 0.0, 1e9));
  for (pollfd& descriptor : descriptors) descriptor.revents = 0;
  return poll(descriptors.data(), descriptors.size(), milliseconds) > 0;
}

bool spin_until(const std::function<bool()>& is_ready) {
  constexpr double kSpin = 100e-6;
  constexpr int kLongestRest = 127;
  // A peer in another scheduling group on this CPU cannot answer during a spin, for a yield does not reach
  // it. So after spins that were in vain, ever more waits go without.
  thread_local int rest = 0;
  thread_local int left = 0;
  if (left > 0) {
    --left;
    return false;
  }
  for (const double end = now() + kSpin; now() < end;) {
    sched_yield();  // The peer may need this very CPU.
    if (!is_ready()) continue;
    rest /= 2;
    return true;
  }
  left = rest;
  rest = std::min(2 * rest + 1, kLongestRest);
  return false;
}

void Patience::wait(int descriptor, short events) const {
  const double start = now();
  const double end = std::min(start + silence, deadline);
  pollfd request{descriptor, events, 0};
  for (double time = start; time < deadline; time = now()) {
    const bool is_ready = spin_until([&] { return poll_until({&request, 1}, 0); }) ||
                          poll_until({&request, 1}, on_wait ? std::min(end, time + kTick) : end);
    if (on_wait && (!is_ready || time > last_called + kTick)) {
      last_called = time;
      on_wait();
    }
    if (is_ready) return;
    if (now() >= start + silence)
      throw Error(Fault::Timeout, "the peer has been silent for " + seconds_text(silence));
  }
  throw Error(Fault::Timeout, "no answer came in time");
}

std::string Address::text() const {
  return (host.find(':') == std::string::npos ? host : "[" + host + "]") + ":" + std::to_string(port);
}

Descriptor listen_on(const Address& address, int port_end) {
  for (Address tried = address;; ++tried.port) {
    const auto found = resolve(tried);
    const addrinfo* choice = found.get();
    for (const addrinfo* other = choice; other;
         other = other->ai_next) {  // "localhost" means 127.0.0.1 to most.
      if (other->ai_family == AF_INET && choice->ai_family != AF_INET) choice = other;
    }
    Descriptor listener(socket(choice->ai_family, SOCK_STREAM | kFlags, 0));
    set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
    if (bind(listener.get(), choice->ai_addr, choice->ai_addrlen) == 0 &&
        listen(listener.get(), SOMAXCONN) == 0) {
      return listener;
    }
    if (errno != EADDRINUSE || tried.port + 1 >= port_end) {
      fail_with_errno(Fault::Connection,
                      "cannot listen on " + address.text() +
                          (tried.port > address.port ? " to " + std::to_string(tried.port) : ""));
    }
  }
}

Descriptor accept_from(const Descriptor& listener) {
  Descriptor socket(accept4(listener.get(), nullptr, nullptr, kFlags));
  return socket ? tuned(std::move(socket)) : Descriptor();
}

Descriptor connect_to(const Address& address, const Patience& patience) {
  const auto found = resolve(address);
  int status = 0;
  for (const addrinfo* choice = found.get(); choice; choice = choice->ai_next) {
    Descriptor connection(socket(choice->ai_family, SOCK_STREAM | kFlags, 0));
    status = connect(connection.get(), choice->ai_addr, choice->ai_addrlen) == 0 ? 0 : errno;
    if (status == EINPROGRESS) {
      patience.wait(connection.get(), POLLOUT);
      socklen_t size = sizeof status;
      getsockopt(connection.get(), SOL_SOCKET, SO_ERROR, &status, &size);
    }
    if (status == 0) return tuned(std::move(connection));
  }
  errno = status;
  fail_with_errno(Fault::Connection, "cannot connect");
}

std::pair<Descriptor, Descriptor> socket_pair() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | kFlags, 0, ends) != 0)
    fail_with_errno(Fault::Connection, "cannot make a socket pair");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

Address local_address(const Descriptor& socket) { return address_of(socket, getsockname); }

Address peer_address(const Descriptor& socket) { return address_of(socket, getpeername); }

}  // namespace tw::rpc
