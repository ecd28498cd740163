// What a client and a server say to each other. docs/remote.md describes the format.
#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "rpc/stream.h"
#include "tilewright/abi.h"

namespace tw::rpc {

/// Each end sends one first, in every version.
struct Greeting {
  static constexpr uint32_t kMagic = 0x50525754;  // "TWRP"
  static constexpr uint32_t kVersion = 2;

  uint32_t magic = kMagic;
  uint32_t version = kVersion;
};

/// Sends ours, and refuses a peer's that differs.
void exchange_greetings(Stream& stream, const Patience& patience);

enum class FrameKind : uint32_t {
  Request,    ///< Its operation, the handles that the client has dropped, and the arguments.
  Reply,      ///< The results.
  Failure,    ///< A `Fault` and a message.
  Heartbeat,  ///< The request is still being worked on.
};

/// It is followed by the values, and then by the elements of the tensors among those.
struct FrameHeader {
  static constexpr uint32_t kMaxValueBytes = uint32_t{64} << 20;
  static constexpr uint64_t kMaxTensorBytes = uint64_t{64} << 30;

  FrameKind kind;
  uint32_t value_bytes;
  uint64_t tensor_bytes;

  /// Throws `Fault::Protocol` past a limit.
  void check() const;
};

/// Stands for an array, a module or a model in the session's worker.
struct Handle {
  uint64_t number;
};

/// A dense tensor that travels whole.
struct Payload {
  TwDataType dtype;
  std::vector<int64_t> shape;
  std::shared_ptr<void> data;

  size_t size() const;
  Bytes bytes() const { return {static_cast<std::byte*>(data.get()), size()}; }
  /// Gives it new memory.
  Payload& allocate();
};

using Value = std::variant<std::monostate, int64_t, uint64_t, double, std::string, Handle, Payload>;
using Values = std::vector<Value>;

struct Frame {
  FrameKind kind;
  Values values;
};

/// The header and the values.
std::vector<std::byte> encode(const Frame& frame);
/// The values, whose payloads have no memory yet. Throws `Fault::Protocol` unless all agrees with `header`.
Values decode(const FrameHeader& header, ConstBytes bytes);

void send(Stream& stream, const Frame& frame, const Patience& patience);
/// `place` sees the values before the tensors' elements come, and may give payloads memory to receive them.
Frame receive(Stream& stream, const Patience& patience, const std::function<void(Values&)>& place = {});

Frame failure_frame(Fault fault, const std::string& message);

/// Takes the values of a frame in turn, and throws `Fault::Protocol` at one that is missing or of another
/// kind.
class ValueReader {
 public:
  explicit ValueReader(std::span<const Value> values) : rest_(values) {}

  template <class T>
  const T& take() {
    const T* value = rest_.empty() ? nullptr : std::get_if<T>(&rest_.front());
    if (!value) throw Error(Fault::Protocol, "a value of a frame is missing, or of the wrong kind");
    rest_ = rest_.subspan(1);
    return *value;
  }
  int64_t integer() { return take<int64_t>(); }
  const std::string& text() { return take<std::string>(); }
  std::span<const Value> rest() const { return rest_; }

 private:
  std::span<const Value> rest_;
};

/// Follows a stream of frames that passes in pieces of any size.
class FrameCounter {
 public:
  void advance(ConstBytes bytes);
  bool is_between_frames() const { return header_size_ == 0; }
  /// How many have passed whole.
  uint64_t count() const { return count_; }

 private:
  FrameHeader header_{};
  size_t header_size_ = 0;
  uint64_t remaining_ = 0;
  uint64_t count_ = 0;
};

}  // namespace tw::rpc
