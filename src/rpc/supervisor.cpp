#include "rpc/supervisor.h"

#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "rpc/channel.h"
#include "rpc/frame.h"
#include "rpc/shared_pipe.h"
#include "rpc/worker.h"

namespace tw::rpc {
namespace {

/// How often a client hears that its call is still running.
constexpr double kHeartbeat = 0.25;

/// The worker leads a group, so that whatever it starts ends with it.
class WorkerProcess {
 public:
  WorkerProcess(const std::vector<int>& not_its_own, const std::string& folder) {
    if (mkdir(folder.c_str(), 0700) != 0)
      fail_with_errno(Fault::Worker, "cannot make the session's folder " + folder);
    auto ends = SharedPipe::make();
    number_ = fork_child(SIGKILL, [&] {
      ends.first.reset();
      setpgid(0, 0);
      std::signal(SIGTERM, SIG_DFL);
      for (const int descriptor : not_its_own) close(descriptor);
      if (chdir(folder.c_str()) == 0) work(*ends.second);
    });
    if (number_ < 0) fail_with_errno(Fault::Worker, "cannot start a worker");
    pipe_ = std::move(ends.first);
  }
  WorkerProcess(const WorkerProcess&) = delete;
  ~WorkerProcess() { end(); }

  SharedPipe& pipe() { return *pipe_; }

  /// Returns how it ended.
  std::string end() {
    if (number_ < 0) return "";
    kill(-number_, SIGKILL);
    kill(number_, SIGKILL);
    int status = 0;
    while (waitpid(number_, &status, 0) < 0 && errno == EINTR) {
    }
    number_ = -1;
    if (WIFEXITED(status)) return "exited with status " + std::to_string(WEXITSTATUS(status));
    return "died of signal " + std::to_string(WTERMSIG(status)) + " (" + strsignal(WTERMSIG(status)) + ")";
  }

 private:
  int number_;
  std::unique_ptr<SharedPipe> pipe_;
};

class Relay {
 public:
  Relay(Channel& client, const Service& service) : client_(client), service_(service) {}

  bool can_interject() const { return replies_.is_between_frames(); }

  [[noreturn]] void run(const std::string& folder, double seconds) {
    WorkerProcess process({client_.socket().get(), service_.stop}, folder);
    SharedPipe& worker = process.pipe();
    client_.queue(encode({FrameKind::Reply}));
    const double deadline = now() + seconds;
    for (double moved = now(), time = moved;; time = now()) {
      if (time >= deadline)
        throw Error(Fault::Timeout, "the session has passed its session_timeout of " + seconds_text(seconds));
      const Bytes room = worker.room();
      const size_t asked = client_.try_read(room);
      if (asked > 0) {
        requests_.advance(room.first(asked));
        worker.commit(asked);
      }
      const size_t unsent = client_.queued();
      const size_t answered = client_.try_flush() ? pass_replies(process) : 0;
      if (asked > 0 || answered > 0 || client_.queued() < unsent) {
        moved = time;
      } else {
        wait(worker, !room.empty(), moved, deadline);
      }
    }
  }

 private:
  /// What a worker said before it died is passed on first.
  size_t pass_replies(WorkerProcess& process) {
    SharedPipe& worker = process.pipe();
    const ConstBytes bytes = worker.arrived();
    if (bytes.empty() && worker.has_ended())
      throw Error(Fault::Worker, "the session's worker " + process.end());
    if (bytes.empty()) return 0;
    try {
      replies_.advance(bytes);
    } catch (const Error&) {
      throw Error(Fault::Worker, "the session's worker sent a damaged reply, and " + process.end());
    }
    client_.queue(bytes);
    worker.consume(bytes.size());
    client_.try_flush();
    return bytes.size();
  }

  void wait(SharedPipe& worker, bool has_room, double& moved, double deadline) {
    const bool is_behind = client_.queued() > 0;
    const bool is_clients_turn = is_behind || (!requests_.is_between_frames() && has_room);
    const bool is_working = requests_.count() > replies_.count() && can_interject();
    const double alarm = moved + (is_clients_turn ? service_.silence : is_working ? kHeartbeat : kNever);
    const auto events = static_cast<short>((is_behind ? POLLOUT : 0) | (has_room ? POLLIN : 0) | POLLRDHUP);
    pollfd requests[] = {{}, {client_.socket().get(), events, 0}, {service_.stop, POLLIN, 0}};
    worker.wait(requests, std::min(alarm, deadline), [&] {
      return (!has_room && !worker.room().empty()) || (!is_behind && !worker.arrived().empty());
    });
    const short from_client = requests[1].revents;
    if (requests[2].revents != 0) throw Error(Fault::Connection, "the server has stopped");
    if ((from_client & (POLLRDHUP | POLLHUP | POLLERR)) != 0)
      throw Error(Fault::Connection, "the client has left");
    client_.notice(from_client);
    if (from_client != 0 && !is_clients_turn) moved = now();
    if (now() < moved + (is_clients_turn ? service_.silence : kHeartbeat)) return;
    if (is_clients_turn && from_client == 0) {
      throw Error(Fault::Timeout, "the client was silent for " + seconds_text(service_.silence) +
                                      " in the middle of a frame");
    }
    if (is_working) client_.queue(encode({FrameKind::Heartbeat}));
    moved = now();
  }

  Channel& client_;
  const Service& service_;
  FrameCounter requests_;
  FrameCounter replies_;
};

}  // namespace

int fork_child(int signal, const std::function<void()>& body) {
  std::fflush(nullptr);
  const int parent = getpid();
  const int child = fork();
  if (child != 0) return child;
  prctl(PR_SET_PDEATHSIG, signal);
  int status = 0;
  try {
    if (getppid() == parent) body();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tilewright-server: %s\n", error.what());
    status = 1;
  }
  std::fflush(nullptr);
  _exit(status);
}

void supervise(Descriptor connection, const Service& service, const std::string& device_key, Lease& lease,
               const std::string& folder) {
  Channel client(std::move(connection), service.key, Side::Server);
  const Patience patience{service.silence, now() + service.silence};
  try {
    client.handshake(patience);
    exchange_greetings(client, patience);
  } catch (const Error&) {
    return;  // The client has what it needs to see why.
  }

  Relay relay(client, service);
  try {
    const Frame hello = receive(client, patience);
    ValueReader values(hello.values);
    const std::string& wanted = values.text();
    const std::string& ticket = values.text();
    const double seconds = values.take<double>();
    if (!wanted.empty() && !device_key.empty() && wanted != device_key) {
      throw Error(Fault::Connection, "its key is '" + device_key + "', not '" + wanted + "'");
    }
    if (!ticket.empty() && !lease.claim(ticket))
      throw Error(Fault::Lease, "the tracker's ticket has expired");
    relay.run(folder, seconds > 0 ? seconds : kNever);
  } catch (const Error& error) {
    try {
      if (relay.can_interject())
        send(client, failure_frame(error.fault(), error.what()), {.deadline = now() + 1});
    } catch (const Error&) {
      return;  // It has gone.
    }
  }
}

}  // namespace tw::rpc
