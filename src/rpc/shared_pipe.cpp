#include "rpc/shared_pipe.h"

#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>

namespace tw::rpc {
namespace {

constexpr size_t kRing = size_t{1} << 20;

}  // namespace

/// What one end writes. New pages are zeros, which is how it starts.
struct SharedPipe::Half {
  alignas(128) std::atomic<uint64_t> sent;
  std::atomic<uint64_t> taken;  ///< Of the other's bytes.
  std::atomic<bool> is_asleep;
  alignas(128) std::byte ring[kRing];

  Bytes part(uint64_t position, uint64_t size) {
    const size_t offset = position % kRing;
    return {ring + offset, std::min<uint64_t>({size, kRing - offset, kChunk})};
  }
};

std::pair<std::unique_ptr<SharedPipe>, std::unique_ptr<SharedPipe>> SharedPipe::make() {
  void* pages = mmap(nullptr, 2 * sizeof(Half), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) fail_with_errno(Fault::Worker, "cannot share memory with a worker");
  const std::shared_ptr<Half> first(static_cast<Half*>(pages),
                                    [](Half* both) { munmap(both, 2 * sizeof(Half)); });
  const std::shared_ptr<Half> second(first, first.get() + 1);
  auto [near, far] = socket_pair();
  return {std::unique_ptr<SharedPipe>(new SharedPipe(first, *second, std::move(near))),
          std::unique_ptr<SharedPipe>(new SharedPipe(second, *first, std::move(far)))};
}

Bytes SharedPipe::room() const {
  const uint64_t sent = own_->sent;
  return own_->part(sent, kRing - (sent - peer_.taken));
}

ConstBytes SharedPipe::arrived() const {
  const uint64_t taken = own_->taken;
  return peer_.part(taken, peer_.sent - taken);
}

void SharedPipe::commit(size_t count) {
  own_->sent += count;
  wake_peer();
}

void SharedPipe::consume(size_t count) {
  own_->taken += count;
  wake_peer();
}

void SharedPipe::wake_peer() {
  if (peer_.is_asleep && peer_.is_asleep.exchange(false)) send(bell_.get(), "", 1, MSG_NOSIGNAL);
}

void SharedPipe::wait(std::span<pollfd> descriptors, double time, const std::function<bool()>& is_ready) {
  descriptors[0] = {bell_.get(), POLLIN, 0};
  const std::span<pollfd> others = descriptors.subspan(1);
  if (spin_until([&] { return is_ready() || (!others.empty() && poll_until(others, 0)); })) return;
  // The peer moves and then looks at the flag, so one of the two sees what the other did.
  own_->is_asleep = true;
  if (!is_ready()) poll_until(descriptors, time);
  own_->is_asleep = false;
  if (descriptors[0].revents == 0) return;
  char rings[64];
  const ssize_t count = recv(bell_.get(), rings, sizeof rings, 0);
  if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) bell_ = Descriptor();
}

void SharedPipe::await(const Patience& patience, const std::function<bool()>& is_ready) {
  while (!is_ready()) {
    if (has_ended()) throw Error(Fault::Connection, "the peer has closed the connection");
    if (now() >= patience.deadline) throw Error(Fault::Timeout, "no answer came in time");
    pollfd own{};
    wait({&own, 1}, patience.deadline, is_ready);
  }
}

void SharedPipe::read(Bytes room, const Patience& patience) {
  while (!room.empty()) {
    await(patience, [this] { return !arrived().empty(); });
    const ConstBytes source = arrived();
    const size_t count = std::min(room.size(), source.size());
    std::memcpy(room.data(), source.data(), count);
    consume(count);
    room = room.subspan(count);
  }
}

void SharedPipe::write(ConstBytes bytes, const Patience& patience) {
  while (!bytes.empty()) {
    await(patience, [this] { return !room().empty(); });
    const Bytes target = room();
    const size_t count = std::min(bytes.size(), target.size());
    std::memcpy(target.data(), bytes.data(), count);
    commit(count);
    bytes = bytes.subspan(count);
  }
}

}  // namespace tw::rpc
