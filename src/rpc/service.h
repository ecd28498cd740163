// The two things that the program tilewright-server can be.
#pragma once

#include <optional>

#include "rpc/key.h"
#include "rpc/socket.h"

namespace tw::rpc {

struct Service {
  Descriptor listener;
  Key key;
  double silence;  ///< How long a peer may leave a handshake, a frame or a heartbeat undone.
  int stop;        ///< The service ends when this descriptor can be read.
};

struct ServerOptions {
  std::string device_key;
  std::optional<Address> tracker;
  std::string public_host;  ///< What the tracker tells clients; empty for the address that it sees.
  int public_port = 0;      ///< Likewise; 0 for the one that the server listens on.
  std::string folder;       ///< In which each session gets a folder.
};

/// Gives each connection a supervisor, and that a worker. The process must have one thread, and no driver
/// loaded.
void run_server(Service service, const ServerOptions& options);

/// Queues clients by key and priority, and passes them the tickets of free servers.
void run_tracker(const Service& service);

}  // namespace tw::rpc
