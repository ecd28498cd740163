#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <list>

#include "rpc/supervisor.h"

namespace tw::rpc {
namespace {

/// Sessions and handshakes. Further clients wait in the listener's queue.
constexpr size_t kMaxConnections = 256;

/// A supervisor. Each end of its line sees the other go: that is how the server learns that the session has
/// ended, and the supervisor that the server has.
struct Connection {
  Descriptor line;
  std::string folder;
  int process = -1;
};

void remove_folder(const std::string& folder) {
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
}

void reap(int process) {
  while (process > 0 && waitpid(process, nullptr, 0) < 0 && errno == EINTR) {
  }
}

class Server {
 public:
  Server(Service service, const ServerOptions& options) : service_(std::move(service)), options_(options) {}

  void run() {
    const int registrar = options_.tracker ? start_registrar() : -1;
    while (true) {
      std::vector<pollfd> events{
          {service_.stop, POLLIN, 0},
          {connections_.size() < kMaxConnections ? service_.listener.get() : -1, POLLIN, 0}};
      for (const Connection& connection : connections_) events.push_back({connection.line.get(), POLLIN, 0});
      poll_until(events, kNever);
      if (events[0].revents != 0) break;
      auto event = events.begin() + 2;
      for (auto connection = connections_.begin(); connection != connections_.end(); ++event) {
        connection = event->revents != 0 ? finish(connection) : std::next(connection);
      }
      if (events[1].revents != 0) admit();
    }
    service_.listener = Descriptor();
    if (registrar > 0) kill(registrar, SIGKILL);
    reap(registrar);
    for (const Connection& connection : connections_) kill(connection.process, SIGCONT);
    for (Connection& connection : connections_) connection.line = Descriptor();
    while (!connections_.empty()) finish(connections_.begin());
  }

 private:
  int start_registrar() {
    const int port = options_.public_port > 0 ? options_.public_port : local_address(service_.listener).port;
    const Registration registration{*options_.tracker, options_.device_key, options_.public_host, port};
    return fork_child(SIGKILL, [&] {
      service_.listener = Descriptor();
      keep_registered(registration, service_.key, lease_, service_.silence);
    });
  }

  void admit() {
    Descriptor socket = accept_from(service_.listener);
    if (!socket) return;
    auto ends = socket_pair();
    const std::string folder = options_.folder + "/tilewright-session-" + random_digits(8);
    // The supervisor outlives the server by a moment, to end its worker and remove its folder.
    const int process = fork_child(0, [&] {
      std::signal(SIGINT, SIG_IGN);
      std::signal(SIGTERM, SIG_IGN);
      connections_.clear();
      ends.first = Descriptor();
      service_.listener = Descriptor();
      service_.stop = ends.second.get();
      supervise(std::move(socket), service_, options_.device_key, lease_, folder);
      remove_folder(folder);
    });
    if (process > 0) connections_.push_back({std::move(ends.first), folder, process});
  }

  std::list<Connection>::iterator finish(std::list<Connection>::iterator connection) {
    reap(connection->process);
    remove_folder(connection->folder);
    lease_.release(connection->process);
    return connections_.erase(connection);
  }

  Service service_;
  const ServerOptions& options_;
  Lease lease_;
  std::list<Connection> connections_;
};

}  // namespace

void run_server(Service service, const ServerOptions& options) { Server(std::move(service), options).run(); }

}  // namespace tw::rpc
