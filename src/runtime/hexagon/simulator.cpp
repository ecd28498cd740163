#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "runtime/descriptor.h"
#include "runtime/error.h"
#include "runtime/hexagon/link.h"

namespace tw::hexagon {
namespace {

using runtime::Error;

constexpr int kCannotStart = 127;

class Simulator final : public Link {
 public:
  /// Takes both ends of a pair of sockets, which unlike a pipe raises no signal when the other side dies.
  Simulator(const std::vector<std::string>& command, int near, const runtime::Descriptor& far)
      : socket_(near) {
    std::vector<char*> arguments;
    arguments.reserve(command.size() + 1);
    for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
    arguments.push_back(nullptr);
    process_ = fork();
    if (process_ < 0)
      throw Error(TW_ERROR_EXECUTION, "cannot start the simulator: there is no room for a process");
    if (process_ > 0) return;
    const rlimit no_core_file{0, 0};
    setrlimit(RLIMIT_CORE, &no_core_file);
    dup2(far.get(), STDIN_FILENO);
    dup2(far.get(), STDOUT_FILENO);
    execv(arguments[0], arguments.data());
    _exit(kCannotStart);
  }

  ~Simulator() override {
    if (process_ > 0) end();
  }

  void invoke(const Request& request, std::span<const std::byte> sent, Reply& reply,
              std::span<std::byte> received) override {
    const PipeHeader header{{sizeof request, static_cast<uint32_t>(sent.size()), sizeof reply,
                             static_cast<uint32_t>(received.size())}};
    if (put(&header, sizeof header) && put(&request, sizeof request) && put(sent.data(), sent.size()) &&
        get(&reply, sizeof reply) && get(received.data(), received.size())) {
      return;
    }
    throw Error(TW_ERROR_EXECUTION, end());
  }

 private:
  template <class Byte, class Move>
  static bool move_all(Byte* data, size_t size, const Move& move) {
    while (size > 0) {
      const ssize_t count = move(data, size);
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) return false;
      data += count;
      size -= count;
    }
    return true;
  }

  bool put(const void* data, size_t size) const {
    return move_all(static_cast<const char*>(data), size, [&](const char* at, size_t count) {
      return send(socket_.get(), at, count, MSG_NOSIGNAL);
    });
  }

  bool get(void* data, size_t size) const {
    return move_all(static_cast<char*>(data), size,
                    [&](char* at, size_t count) { return recv(socket_.get(), at, count, 0); });
  }

  /// Says how it ended.
  std::string end() {
    kill(process_, SIGKILL);
    int status = 0;
    while (waitpid(process_, &status, 0) < 0 && errno == EINTR) {
    }
    process_ = -1;
    if (WIFEXITED(status)) {
      return WEXITSTATUS(status) == kCannotStart
                 ? "QEMU could not be started"
                 : "the simulated DSP stopped, with status " + std::to_string(WEXITSTATUS(status));
    }
    const int signal = WTERMSIG(status);
    return std::string("the simulated DSP crashed: ") + (signal == SIGSEGV
                                                             ? "an access of memory that is not its own"
                                                         : signal == SIGILL ? "an illegal instruction"
                                                                            : strsignal(signal));
  }

  runtime::Descriptor socket_;
  int process_ = -1;
};

}  // namespace

std::unique_ptr<Link> start_simulator(const std::vector<std::string>& command) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    throw Error(TW_ERROR_EXECUTION, "cannot start the simulator: there is no room for a socket");
  return std::make_unique<Simulator>(command, ends[0], runtime::Descriptor(ends[1]));
}

}  // namespace tw::hexagon
