// The program tilewright-server.
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>

#include "rpc/service.h"
#include "runtime/hexagon/dsp.h"

namespace tw::rpc {
namespace {

constexpr const char* kUsage = R"(usage: tilewright-server [server | tracker] [--OPTION=VALUE ...]

Runs compiled code for the clients that have the key, or queues them for such servers.
It prints "listening on HOST PORT" once it does.

  --host=127.0.0.1    the address to listen on
  --port=9091         the first port to try; 0 for any
  --port-end=0        try the ports below this one too
  --key-file=         the shared key; by default ~/.config/tilewright/rpc.key, made on first use
  --silence=10        seconds after which a silent peer is dropped
  --until-eof=0       with 1, stop when the standard input ends
for a server:
  --key=              the name that clients ask a tracker for
  --tracker-host=     the tracker to register with
  --tracker-port=9190
  --public-host=      the address that the tracker gives clients
  --public-port=0     and the port, where another is forwarded to this server's
  --folder=           where sessions get their folders; by default the system's temporary one
to give a server a simulated Hexagon DSP, which each session starts afresh:
  --qemu=             the path of qemu-hexagon
  --dsp-program=      the path of tilewright-dsp
  --dsp-version=73
  --dsp-vtcm=8388608  in bytes
)";

using Options = std::map<std::string, std::string>;

/// The usage text is the table of options and their defaults.
Options parse_options(std::span<char*> arguments) {
  Options options;
  const std::string usage = kUsage;
  for (size_t at = 0; (at = usage.find("\n  --", at)) != std::string::npos; ++at) {
    const size_t equals = usage.find('=', at);
    options[usage.substr(at + 3, equals - at - 3)] =
        usage.substr(equals + 1, usage.find_first_of(" \n", equals) - equals - 1);
  }
  for (const std::string argument : arguments) {
    const size_t equals = argument.find('=');
    const auto option = options.find(argument.substr(0, equals));
    if (option == options.end() || equals == std::string::npos)
      throw Error(Fault::Argument, "cannot read '" + argument + "'; see --help");
    option->second = argument.substr(equals + 1);
  }
  return options;
}

double number(const Options& options, const std::string& name, double least, double most) {
  const std::string& text = options.at(name);
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0' || !(value >= least && value <= most)) {
    throw Error(Fault::Argument, name + " cannot be '" + text + "'");
  }
  return value;
}

int port(const Options& options, const std::string& name) {
  return static_cast<int>(number(options, name, 0, 65536));
}

/// A descriptor that can be read once a signal asks the program to stop, or with `until_eof`, the input ends.
int stop_descriptor(bool until_eof) {
  static int reader = STDIN_FILENO;
  static int ended[2];
  int quiet[2];
  if (pipe2(ended, O_CLOEXEC) != 0 || pipe2(quiet, O_CLOEXEC) != 0)
    fail_with_errno(Fault::File, "cannot make a pipe");
  close(ended[1]);
  if (!until_eof) reader = quiet[0];
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, [](int) { dup2(ended[0], reader); });
  return reader;
}

void run(std::span<char*> arguments) {
  const std::string mode = arguments.empty() || arguments[0][0] == '-' ? "" : arguments[0];
  if (!mode.empty() && mode != "server" && mode != "tracker")
    throw Error(Fault::Argument, "cannot read '" + mode + "'; see --help");
  const Options options = parse_options(arguments.subspan(mode.empty() ? 0 : 1));
  ServerOptions server{options.at("--key"),
                       {},
                       options.at("--public-host"),
                       port(options, "--public-port"),
                       options.at("--folder")};
  if (!options.at("--tracker-host").empty())
    server.tracker = {options.at("--tracker-host"), port(options, "--tracker-port")};
  server.folder = std::filesystem::canonical(
      server.folder.empty() ? std::filesystem::temp_directory_path().string() : server.folder);

  if (!options.at("--qemu").empty()) {
    const std::string version = std::to_string(static_cast<int>(number(options, "--dsp-version", 68, 73)));
    hexagon::Dsp::simulate_with(
        {std::filesystem::canonical(options.at("--qemu")), "-cpu", "v" + version,
         std::filesystem::canonical(options.at("--dsp-program")), version,
         std::to_string(static_cast<int>(number(options, "--dsp-vtcm", 0, 1 << 30)))});
  }

  Service service{listen_on({options.at("--host"), port(options, "--port")}, port(options, "--port-end")),
                  Key(options.at("--key-file")), number(options, "--silence", 1, 1e6),
                  stop_descriptor(number(options, "--until-eof", 0, 1) != 0)};
  const Address address = local_address(service.listener);
  const bool is_everywhere = address.host == "0.0.0.0" || address.host == "::";
  if (server.public_host.empty() && !is_everywhere) server.public_host = address.host;
  std::signal(SIGPIPE, SIG_IGN);
  std::printf("listening on %s %d\n", address.host.c_str(), address.port);
  std::fflush(stdout);
  dup2(STDERR_FILENO, STDOUT_FILENO);  // Whoever waited for that line need not read what kernels print.
  if (mode == "tracker") {
    run_tracker(service);
  } else {
    run_server(std::move(service), server);
  }
}

}  // namespace
}  // namespace tw::rpc

int main(int count, char** arguments) {
  if (count > 1 && std::string(arguments[count - 1]) == "--help")
    return std::fputs(tw::rpc::kUsage, stdout) < 0;
  try {
    tw::rpc::run({arguments + 1, arguments + count});
  } catch (const std::exception& error) {
    std::printf("error: %s\n", error.what());
    return 1;
  }
}
