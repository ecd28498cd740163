#include "rpc/frame.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/core/signature.h"
#include "runtime/pages.h"

namespace tw::rpc {
namespace {

static_assert(std::endian::native == std::endian::little && sizeof(FrameHeader) == 16);

/// A value in memory is many times the size of the smallest on the wire.
constexpr size_t kMaxValues = size_t{1} << 20;

void expect(bool holds, const char* what) {
  if (!holds) throw Error(Fault::Protocol, std::string("a frame ") + what);
}

struct Encoder {
  std::vector<std::byte> bytes = std::vector<std::byte>(sizeof(FrameHeader));
  uint64_t tensor_bytes = 0;

  template <class T>
  void put(const T* items, size_t count) {
    const ConstBytes raw = std::as_bytes(std::span(items, count));
    bytes.insert(bytes.end(), raw.begin(), raw.end());
  }
  template <class Sequence>
  void put_sequence(const Sequence& items) {
    (*this)(uint64_t{items.size()});
    put(items.data(), items.size());
  }

  template <class T>
  void operator()(const T& value) {
    put(&value, 1);
  }
  void operator()(std::monostate) {}
  void operator()(const std::string& text) { put_sequence(text); }
  void operator()(const Payload& tensor) {
    put(&tensor.dtype, 1);
    put_sequence(tensor.shape);
    tensor_bytes += tensor.size();
  }
};

struct Decoder {
  ConstBytes rest;
  uint64_t tensor_bytes;

  template <class T>
  T take() {
    expect(rest.size() >= sizeof(T), "ends inside a value");
    T value;
    std::memcpy(&value, rest.data(), sizeof value);
    rest = rest.subspan(sizeof value);
    return value;
  }

  template <class Sequence>
  Sequence take_sequence() {
    constexpr size_t kItem = sizeof(typename Sequence::value_type);
    const auto count = take<uint64_t>();
    expect(count <= rest.size() / kItem, "ends inside a value");
    Sequence items(count, 0);
    if (count > 0) std::memcpy(items.data(), rest.data(), count * kItem);
    rest = rest.subspan(count * kItem);
    return items;
  }

  Payload take_payload() {
    Payload tensor{take<TwDataType>(), take_sequence<std::vector<int64_t>>()};
    const auto [code, bits, lanes] = tensor.dtype;
    expect(lanes == 1 && bits > 0 && bits % 8 == 0 && tensor.shape.size() <= format::kMaxRank,
           "has a tensor of no valid type or rank");
    expect(tensor.size() <= tensor_bytes, "has tensors that are larger than it says");
    tensor_bytes -= tensor.size();
    return tensor;
  }

  Value take_value() {
    switch (take<uint8_t>()) {
      case 0: return {};
      case 1: return take<int64_t>();
      case 2: return take<uint64_t>();
      case 3: return take<double>();
      case 4: return take_sequence<std::string>();
      case 5: return take<Handle>();
      case 6: return take_payload();
      default: throw Error(Fault::Protocol, "a frame has a value of an unknown kind");
    }
  }
};

}  // namespace

void exchange_greetings(Stream& stream, const Patience& patience) {
  Greeting greeting;
  stream.write(bytes_of(greeting), patience);
  stream.flush(patience);
  stream.read(bytes_of(greeting), patience);
  if (greeting.magic != Greeting::kMagic)
    throw Error(Fault::Protocol, "the peer is no device server or client; is it a tracker?");
  if (greeting.version != Greeting::kVersion) {
    throw Error(Fault::Protocol, "the peer speaks version " + std::to_string(greeting.version) +
                                     " of the protocol, and this release version " +
                                     std::to_string(Greeting::kVersion) + "; use one release at both ends");
  }
}

void FrameHeader::check() const {
  expect(kind <= FrameKind::Heartbeat, "is of an unknown kind");
  expect(value_bytes <= kMaxValueBytes && tensor_bytes <= kMaxTensorBytes,
         "is too large: the limits are 64 MiB of values and 64 GiB of tensors");
}

/// A shape that is not valid gives the largest size.
size_t Payload::size() const { return runtime::byte_size(dtype, shape.data(), shape.size()); }

Payload& Payload::allocate() {
  size_t room = size() + TW_ALIGNMENT;
  const std::shared_ptr<void> block(room > size() ? runtime::allocate_block(room) : nullptr,
                                    runtime::free_block);
  void* start = block.get();
  if (!start) throw std::bad_alloc();
  data = {block, std::align(TW_ALIGNMENT, size(), start, room)};
  return *this;
}

std::vector<std::byte> encode(const Frame& frame) {
  Encoder encoder;
  for (const Value& value : frame.values) {
    encoder(static_cast<uint8_t>(value.index()));
    std::visit(encoder, value);
  }
  const size_t value_bytes = encoder.bytes.size() - sizeof(FrameHeader);
  if (value_bytes > FrameHeader::kMaxValueBytes || encoder.tensor_bytes > FrameHeader::kMaxTensorBytes ||
      frame.values.size() > kMaxValues) {
    throw Error(Fault::Argument,
                "one call carries at most 2**20 values, of 64 MiB in all, and 64 GiB of tensors");
  }
  const FrameHeader header{frame.kind, static_cast<uint32_t>(value_bytes), encoder.tensor_bytes};
  std::memcpy(encoder.bytes.data(), &header, sizeof header);
  return std::move(encoder.bytes);
}

Values decode(const FrameHeader& header, ConstBytes bytes) {
  header.check();
  Decoder decoder{bytes, header.tensor_bytes};
  Values values;
  while (!decoder.rest.empty()) {
    expect(values.size() < kMaxValues, "has too many values");
    values.push_back(decoder.take_value());
  }
  expect(decoder.tensor_bytes == 0, "has tensors that are smaller than it says");
  return values;
}

void send(Stream& stream, const Frame& frame, const Patience& patience) {
  stream.write(encode(frame), patience);
  for (const Value& value : frame.values) {
    if (const auto* tensor = std::get_if<Payload>(&value)) stream.write(tensor->bytes(), patience);
  }
  stream.flush(patience);
}

Frame receive(Stream& stream, const Patience& patience, const std::function<void(Values&)>& place) {
  FrameHeader header{};
  stream.read(bytes_of(header), patience);
  header.check();
  std::vector<std::byte> bytes(header.value_bytes);
  stream.read(bytes, patience);
  Frame frame{header.kind, decode(header, bytes)};
  if (place && header.tensor_bytes > 0) place(frame.values);
  for (Value& value : frame.values) {
    if (auto* tensor = std::get_if<Payload>(&value))
      stream.read((tensor->data ? *tensor : tensor->allocate()).bytes(), patience);
  }
  return frame;
}

Frame failure_frame(Fault fault, const std::string& message) {
  return {FrameKind::Failure, {static_cast<int64_t>(fault), message}};
}

void FrameCounter::advance(ConstBytes bytes) {
  while (!bytes.empty()) {
    size_t count = std::min(bytes.size(), sizeof header_ - header_size_);
    if (count > 0) {
      std::memcpy(bytes_of(header_).data() + header_size_, bytes.data(), count);
      header_size_ += count;
      if (header_size_ < sizeof header_) return;
      header_.check();
      remaining_ = header_.value_bytes + header_.tensor_bytes;
    } else {
      count = std::min<uint64_t>(bytes.size(), remaining_);
      remaining_ -= count;
    }
    bytes = bytes.subspan(count);
    if (remaining_ > 0) continue;
    header_size_ = 0;
    ++count_;
  }
}

}  // namespace tw::rpc
