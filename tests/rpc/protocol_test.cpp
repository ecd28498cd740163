// Frames, and what a real server and a real client do about a peer that breaks the protocol.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "rpc/client.h"
#include "rpc/supervisor.h"

namespace tw::rpc {
namespace {

const Patience kPatience{.silence = 20};

template <class Action>
Error error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  return {Fault{}, "no error"};
}

#define EXPECT_FAULT(statement, kind, text)                                             \
  do {                                                                                  \
    const Error error = error_of([&] { statement; });                                   \
    EXPECT_EQ(error.fault(), kind) << error.what();                                     \
    EXPECT_NE(std::string(error.what()).find(text), std::string::npos) << error.what(); \
  } while (false)

Frame sample() {
  return {FrameKind::Reply,
          {{},
           int64_t{-2},
           uint64_t{1} << 63,
           0.5,
           std::string("a\0b", 3),
           Handle{7},
           Payload{{TW_TYPE_INT, 16, 1}, {2, 3}}}};
}

TEST(Frames, DecodeToWhatWasEncoded) {
  const std::vector<std::byte> bytes = encode(sample());
  const FrameHeader header{FrameKind::Reply, static_cast<uint32_t>(bytes.size() - sizeof(FrameHeader)), 12};
  const ConstBytes values = ConstBytes(bytes).subspan(sizeof header);
  EXPECT_EQ(encode({FrameKind::Reply, decode(header, values)}), bytes);
  for (size_t size = 0; size < values.size(); ++size)
    EXPECT_FAULT(decode(header, values.first(size)), Fault::Protocol, "a frame");
  EXPECT_FAULT(decode({FrameKind::Reply, header.value_bytes, 11}, values), Fault::Protocol,
               "larger than it says");
}

TEST(Frames, AreCountedInPiecesOfAnySize) {
  std::vector<std::byte> stream = encode(sample());
  stream.resize(stream.size() + 12);
  const std::vector<std::byte> empty = encode({FrameKind::Heartbeat});
  stream.insert(stream.end(), empty.begin(), empty.end());
  for (size_t cut = 1; cut < stream.size(); ++cut) {
    FrameCounter counter;
    counter.advance(ConstBytes(stream).first(cut));
    EXPECT_EQ(counter.is_between_frames(), cut == stream.size() - empty.size());
    counter.advance(ConstBytes(stream).subspan(cut));
    EXPECT_EQ(counter.count(), 2U);
  }
}

class Peers : public ::testing::Test {
 protected:
  void SetUp() override {
    process_ = fork_child(SIGKILL, [&] {
      stop_.second = Descriptor();
      run_server({std::move(listener_), key_, 1, stop_.first.get()}, {.folder = folder_});
    });
  }

  /// After each fault, the next session works, and the server stops with no folder left.
  void TearDown() override {
    EXPECT_EQ(
        Client(address_, key_, {.silence = 20}).call("exists", {int64_t{TW_DEVICE_CPU}, int64_t{0}}).size(),
        1U);
    stop_.second = Descriptor();
    int status = -1;
    waitpid(process_, &status, 0);
    EXPECT_EQ(status, 0);
    EXPECT_EQ(std::filesystem::remove_all(folder_), 2U);  // The key, and the folder itself.
  }

  Channel& open(bool starts_session = true) {
    Channel& channel = channel_.emplace(connect_to(address_, kPatience), key_, Side::Client);
    channel.handshake(kPatience);
    if (!starts_session) return channel;
    exchange_greetings(channel, kPatience);
    send(channel, {FrameKind::Request, {std::string(), std::string(), 0.0}}, kPatience);
    EXPECT_EQ(receive(channel, kPatience).kind, FrameKind::Reply);
    return channel;
  }

  /// Sends the bytes in a new session, and throws the failure that the server answers with.
  void provoke(ConstBytes bytes) {
    Channel& channel = open();
    channel.write(bytes, kPatience);
    channel.flush(kPatience);
    Frame frame = receive(channel, kPatience);
    while (frame.kind == FrameKind::Heartbeat) frame = receive(channel, kPatience);
    ValueReader failure(frame.values);
    const auto fault = static_cast<Fault>(failure.integer());
    throw Error(fault, failure.text());
  }

  /// Makes a call to a server that only does `script`, once the handshake is done.
  void call_impostor(const std::function<void(Channel&)>& script) {
    const Descriptor listener = listen_on({"127.0.0.1"}, 0);
    const std::jthread impostor([&] {
      kPatience.wait(listener.get(), POLLIN);
      Channel channel(accept_from(listener), key_, Side::Server);
      channel.handshake(kPatience);
      script(channel);
      channel.flush(kPatience);
      error_of([&] {
        while (true) receive(channel, kPatience);
      });
    });
    Client(local_address(listener), key_, {.silence = 1}).call("describe", {});
  }

  const std::string folder_ =
      (std::filesystem::temp_directory_path() / ("tilewright-test-" + random_digits(8))).string();
  const Key key_{folder_ + "/key"};
  Descriptor listener_ = listen_on({"127.0.0.1"}, 0);
  const Address address_ = local_address(listener_);
  std::pair<Descriptor, Descriptor> stop_ = socket_pair();
  std::optional<Channel> channel_;
  int process_ = -1;
};

TEST_F(Peers, AServerStatesItsVersionAndLeavesAClientOfAnother) {
  Channel& channel = open(false);
  Greeting greeting{.version = 99};
  channel.write(bytes_of(greeting), kPatience);
  channel.flush(kPatience);
  channel.read(bytes_of(greeting), kPatience);
  EXPECT_EQ(greeting.version, Greeting::kVersion);
  EXPECT_FAULT(receive(channel, kPatience), Fault::Connection, "closed");
}

TEST_F(Peers, AServerRefusesBadFrames) {
  FrameHeader large{FrameKind::Request, 0, FrameHeader::kMaxTensorBytes + 1};
  EXPECT_FAULT(provoke(bytes_of(large)), Fault::Protocol, "too large");
  FrameHeader truncated{FrameKind::Request, 100, 0};
  EXPECT_FAULT(provoke(bytes_of(truncated)), Fault::Timeout, "in the middle of a frame");
  std::vector<std::byte> unknown = encode({FrameKind::Request, {0.5}});
  unknown[sizeof(FrameHeader)] = std::byte{99};
  EXPECT_FAULT(provoke(unknown), Fault::Protocol, "unknown kind");
  EXPECT_FAULT(provoke(encode({FrameKind::Request, {std::string("read"), std::string(), 0.5}})),
               Fault::Protocol, "wrong kind");
  EXPECT_FAULT(provoke(encode({FrameKind::Request, {std::string("read"), std::string(), Handle{3}}})),
               Fault::Argument, "no such object");
}

TEST_F(Peers, AServerGivesNothingToAClientWithoutTls) {
  Channel plain(connect_to(address_, kPatience));
  EXPECT_NE(error_of([&] {
              exchange_greetings(plain, kPatience);
              receive(plain, kPatience);
            }).fault(),
            Fault{});
}

TEST_F(Peers, AClientRefusesAnotherVersionAndBadFrames) {
  const auto answering = [](auto message, bool greets = true) {
    return [=](Channel& channel) mutable {
      Greeting theirs;
      greets ? exchange_greetings(channel, kPatience) : channel.read(bytes_of(theirs), kPatience);
      channel.write(bytes_of(message), kPatience);
    };
  };
  EXPECT_FAULT(call_impostor(answering(Greeting{.version = 99}, false)), Fault::Protocol,
               "version 99 of the protocol");
  EXPECT_FAULT(call_impostor(answering(FrameHeader{FrameKind::Reply, ~0U, 0})), Fault::Protocol, "too large");
  EXPECT_FAULT(call_impostor(answering(FrameHeader{FrameKind::Reply, 100, 0})), Fault::Timeout, "silent");
}

}  // namespace
}  // namespace tw::rpc
